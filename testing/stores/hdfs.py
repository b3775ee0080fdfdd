"""Real HDFS on loopback: Hadoop 2.7.4, whose servers Apache ships in pyspark 3.0.1.

with start_hdfs(tmp_path) as hdfs:
    store = open_store(hdfs.new_bucket(), hdfs.options)
    hdfs.flush(store.url_of("app.inprogress"), b"written, and left open")
"""

import base64
import socket
import uuid
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from xml.sax.saxutils import escape

import pytest

from testing.oracle.processes import free_port
from testing.stores.kerberos import REALM
from testing.stores.servers import INSTALLED, accepts_connections, find_program, running

BLOCK_BYTES = 1 << 20
MAX_DIRECTORY_ENTRIES = 300
NAMESERVICE = "twins"
_JARS = INSTALLED / "hadoop" / "pyspark" / "jars"
# The name node's WebHDFS runs on Jersey 1, which pyspark replaces with Jersey 2.
_JERSEY = [
    Path(f"/usr/share/java/{name}.jar") for name in ("jersey1-core", "jersey1-server", "jersey1-servlet", "jsr311-api")
]
_NEEDED_JARS = (
    *("hadoop-", "commons-", "jetty-", "netty-", "jackson-core-asl", "jackson-mapper-asl", "guava", "protobuf"),
    *("log4j", "slf4j", "htrace", "xmlenc", "javax.servlet", "apacheds", "api-", "avro-1", "jakarta.xml", "jaxb"),
    *("activation", "jakarta.activation", "istack", "http"),
)


@dataclass(frozen=True)
class Hdfs:
    url: str
    # What a client must know about the cluster.
    properties: dict[str, str]
    login: dict[str, str]
    # A value for HADOOP_CONF_DIR.
    configuration_directory: Path
    control_port: int

    @property
    def options(self):
        return self.properties | self.login

    @property
    def command_line(self):
        return [f"--storage-option={name}={value}" for name, value in self.options.items()]

    def new_bucket(self):
        """The URL of a directory that no other test uses. It does not exist yet."""
        return f"{self.url}/{uuid.uuid4().hex[:12]}"

    def flush(self, url, data):
        """Append to a file and flush it as Spark does, leaving it open."""
        self._ask("flush", url, base64.b64encode(data).decode())

    def close(self, url):
        self._ask("close", url)

    def rename(self, url, new_url):
        self._ask("rename", url, new_url)

    def make_directory(self, url):
        self._ask("mkdir", url)

    def write_tokens(self, path):
        """Write the file of delegation tokens that YARN gives to a container."""
        self._ask("tokens", str(path))

    def fail_over(self):
        self._ask("failover")

    def _ask(self, *words):
        with socket.create_connection(("127.0.0.1", self.control_port)) as connection:
            connection.sendall("\t".join(words).encode() + b"\n")
            assert connection.recv(4) == b"done", (self.configuration_directory.parent / "server.log").read_text()


@contextmanager
def start_hdfs(directory, kdc=None):
    """With a KDC, the cluster has Kerberos and two name nodes. Skips the calling test if Hadoop is not installed."""
    java = find_program("java", "", ".ci/install")
    if not (_JARS.is_dir() and all(jar.exists() for jar in _JERSEY)):
        pytest.skip("Hadoop is not installed; run: .ci/install")
    properties = _two_name_nodes() | _kerberos() if kdc else _one_name_node()
    configuration = directory / "conf"
    for application in ("hdfs", "datanode", "static"):
        (configuration / "webapps" / application).mkdir(parents=True)
    write_properties(configuration / "hdfs-site.xml", properties | _server_properties(directory, kdc))
    (configuration / "log4j.properties").write_text(
        "log4j.rootLogger=WARN,out\n"
        "log4j.appender.out=org.apache.log4j.ConsoleAppender\n"
        "log4j.appender.out.layout=org.apache.log4j.SimpleLayout\n"
    )
    jars = [*_JERSEY, *(jar for jar in _JARS.iterdir() if jar.name.startswith(_NEEDED_JARS))]
    port = free_port()
    command = [java, "-Xmx400m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Djava.net.preferIPv4Stack=true"]
    command += [f"--add-exports=java.security.jgss/sun.security.{name}=ALL-UNNAMED" for name in ("krb5", "jgss")]
    command += ["--add-opens", "java.base/java.lang=ALL-UNNAMED"]
    command += [f"-Djava.security.krb5.conf={kdc.environment['KRB5_CONFIG']}"] if kdc else []
    command += ["-cp", ":".join(map(str, [configuration, *jars])), str(Path(__file__).with_name("Cluster.java"))]
    with running([*command, str(port)], {}, directory, lambda: accepts_connections(port)):
        login = kdc.login_options("spark") if kdc else {}
        yield Hdfs(properties["fs.defaultFS"], properties, login, configuration, port)


def write_properties(path, properties):
    """Write one of Hadoop's configuration files."""
    elements = "".join(
        f"<property><name>{escape(name)}</name><value>{escape(value)}</value></property>\n"
        for name, value in properties.items()
    )
    path.write_text(f"<configuration>\n{elements}</configuration>\n")


def _one_name_node():
    return {
        "fs.defaultFS": f"hdfs://127.0.0.1:{free_port()}",
        "dfs.namenode.http-address": f"127.0.0.1:{free_port()}",
    }


def _two_name_nodes():
    return {
        "fs.defaultFS": f"hdfs://{NAMESERVICE}",
        "dfs.nameservices": NAMESERVICE,
        f"dfs.ha.namenodes.{NAMESERVICE}": "first,second",
        f"dfs.client.failover.proxy.provider.{NAMESERVICE}": (
            "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider"
        ),
    } | {
        f"dfs.namenode.{kind}-address.{NAMESERVICE}.{node}": f"localhost:{free_port()}"
        for kind in ("rpc", "http")
        for node in ("first", "second")
    }


def _kerberos():
    return {"hadoop.security.authentication": "kerberos", "dfs.namenode.kerberos.principal": f"hdfs/localhost@{REALM}"}


def _server_properties(directory, kdc):
    properties = {
        "hadoop.tmp.dir": str(directory / "data"),
        "hadoop.user.group.static.mapping.overrides": "spark=analysts;hdfs=supergroup",
        "fs.permissions.umask-mode": "000",
        "dfs.namenode.acls.enabled": str(not kdc).lower(),
        "dfs.namenode.fs-limits.max-directory-items": str(MAX_DIRECTORY_ENTRIES),
        "dfs.replication": "1",
        "dfs.blocksize": str(BLOCK_BYTES),
        "dfs.heartbeat.interval": "1",
        "dfs.namenode.safemode.extension": "0",
        "dfs.datanode.hostname": "localhost",
        **dict.fromkeys([f"dfs.datanode.{kind}address" for kind in ("", "ipc.", "http.")], "127.0.0.1:0"),
    }
    if not kdc:
        return properties
    keytab = str(kdc.keytab("hdfs/localhost", "HTTP/localhost"))
    return properties | {
        "dfs.namenode.shared.edits.dir": (directory / "edits").as_uri(),
        "dfs.namenode.keytab.file": keytab,
        "dfs.datanode.keytab.file": keytab,
        "dfs.datanode.kerberos.principal": f"hdfs/localhost@{REALM}",
        "dfs.web.authentication.kerberos.keytab": keytab,
        "dfs.web.authentication.kerberos.principal": f"HTTP/localhost@{REALM}",
        "dfs.block.access.token.enable": "true",
        "ignore.secure.ports.for.testing": "true",
    }
