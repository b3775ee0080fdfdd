"""A real Kerberos key distribution centre on loopback.

with start_kdc(tmp_path) as kdc:
    keytab = kdc.keytab("HTTP/localhost")
    monkeypatch.setenv("KRB5_CONFIG", kdc.environment["KRB5_CONFIG"])
"""

import subprocess
import uuid
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from testing.oracle.processes import free_port
from testing.stores.servers import accepts_connections, find_program, running

INSTALL = "micromamba create -y -p ~/.cache/uimeta-tests/krb5 -c conda-forge krb5"
REALM = "UIMETA.TEST"

_CONFIGURATION = """
[libdefaults]
default_realm = {realm}
default_ccache_name = FILE:{directory}/no-tickets
dns_lookup_kdc = false
dns_lookup_realm = false
dns_canonicalize_hostname = false
qualify_shortname = ""
rdns = false
udp_preference_limit = 1

[kdcdefaults]
kdc_listen = 127.0.0.1:{port}
kdc_tcp_listen = 127.0.0.1:{port}

[realms]
{realm} = {{
    kdc = 127.0.0.1:{port}
    database_name = {directory}/principals
    key_stash_file = {directory}/stash
    supported_enctypes = aes128-cts-hmac-sha1-96:normal
}}

[domain_realm]
localhost = {realm}
"""


@dataclass(frozen=True)
class Kdc:
    directory: Path

    @property
    def environment(self):
        """The variables that make a process use this realm."""
        configuration = str(self.directory / "krb5.conf")
        return {"KRB5_CONFIG": configuration, "KRB5_KDC_PROFILE": configuration}

    def keytab(self, *names):
        """A new keytab for principals such as `spark` or `HTTP/localhost`, which are added if need be."""
        keytab = self.directory / f"{uuid.uuid4().hex}.keytab"
        for name in names:
            self.run("kadmin.local", "-q", f"addprinc -randkey {name}")
            self.run("kadmin.local", "-q", f"ktadd -norandkey -k {keytab} {name}")
        return keytab

    def login_options(self, name):
        """The storage options for logging in with a keytab."""
        return {"kerberos_principal": f"{name}@{REALM}", "kerberos_keytab": str(self.keytab(name))}

    def ticket_cache(self, name):
        """A value for KRB5CCNAME, as `kinit` leaves it."""
        cache = f"FILE:{self.directory}/{uuid.uuid4().hex}.tickets"
        self.run("kinit", "-k", "-t", self.keytab(name), "-c", cache, name)
        return cache

    def run(self, program, *arguments):
        subprocess.run([_program(program), *arguments], env=self.environment, check=True, capture_output=True)


def _program(name):
    return find_program(name, "krb5/bin" if name == "kinit" else "krb5/sbin", INSTALL)


@contextmanager
def start_kdc(directory):
    """Skips the calling test if MIT Kerberos is not installed."""
    kdc, port = Kdc(directory), free_port()
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "krb5.conf").write_text(_CONFIGURATION.format(realm=REALM, directory=directory, port=port))
    kdc.run("kdb5_util", "create", "-s", "-P", uuid.uuid4().hex)
    with running([_program("krb5kdc"), "-n"], kdc.environment, directory, lambda: accepts_connections(port)):
        yield kdc
