"""What obstore cannot do on S3, done with botocore: profiles, assumed roles, and keys that are no valid paths.

botocore is slow to load, so it is imported only where it is needed.
"""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any

from uimeta.extras import has_botocore
from uimeta.storage.errors import StoreError
from uimeta.storage.provider_clients import importing_client, is_on, listed_object

if TYPE_CHECKING:
    from obstore import ObjectMeta
    from obstore.store import S3Credential

# The settings that only this module understands.
OWN_SETTINGS = ("profile", "assumed_role_")
# botocore renews credentials while they are still good for ten minutes at least.
_CREDENTIAL_LIFE = timedelta(minutes=10)
_SECONDS_BY_UNIT = {"": 1, "s": 1, "m": 60, "h": 3600}


class AwsAccount:
    """The identity with which one bucket is used."""

    def __init__(self, bucket: str, endpoint: str, settings: Mapping[str, str]) -> None:
        self._bucket = bucket
        self._endpoint = endpoint
        self._settings = dict(settings)

    def client_settings(self) -> dict[str, Any]:
        """The settings that give obstore a profile's or a role's credentials, or none if it needs no help."""
        if self._is_on("skip_signature") or not (self._settings.get("assumed_role_arn") or self._uses_profile()):
            return {}
        with _botocore_errors():
            provider = self._credential_provider()
            return {"credential_provider": provider, "region": self._region}

    def list(self, prefix: str, start_after: str, *, delimited: bool) -> Iterator["ObjectMeta | str"]:
        """The objects under a prefix and, if `delimited`, its directories, with their keys exactly as they are."""
        request = {"Prefix": prefix, "StartAfter": start_after, "Delimiter": "/" if delimited else ""}
        request = {name: value for name, value in request.items() if value} | self._request
        with _botocore_errors():
            for page in self._client.get_paginator("list_objects_v2").paginate(**request):
                yield from (directory["Prefix"] for directory in page.get("CommonPrefixes", ()))
                for found in page.get("Contents", ()):
                    yield listed_object(found["Key"], found["Size"], found["LastModified"], found.get("ETag"))

    def delete(self, key: str) -> None:
        with _botocore_errors():
            self._client.delete_object(Key=key, **self._request)

    def _uses_profile(self) -> bool:
        if "access_key_id" in self._settings:
            return False
        if "profile" in self._settings:
            return True
        variables = {"AWS_SHARED_CREDENTIALS_FILE": "~/.aws/credentials", "AWS_CONFIG_FILE": "~/.aws/config"}
        files = (os.path.expanduser(os.environ.get(name, usual)) for name, usual in variables.items())  # noqa: PTH111
        # Unlike pathlib's, this `exists` does not raise in a home directory that we may not enter.
        has_file = any(map(os.path.exists, files))
        # The distribution for drivers has no botocore, and a file that merely exists must not stop a recording.
        has_file = has_file and has_botocore()
        return "AWS_ACCESS_KEY_ID" not in os.environ and (has_file or "AWS_PROFILE" in os.environ)

    def _credential_provider(self) -> Callable[[], "S3Credential"]:
        credentials = self._credentials

        def provide() -> "S3Credential":
            with _botocore_errors():
                keys = credentials.get_frozen_credentials()
            return {
                "access_key_id": keys.access_key,
                "secret_access_key": keys.secret_key,
                "token": keys.token,
                "expires_at": datetime.now(UTC) + _CREDENTIAL_LIFE,
            }

        # A refusal is clearer from here than from inside a request.
        provide()
        return provide

    @cached_property
    def _session(self) -> Any:
        from botocore.session import Session

        settings = self._settings
        session = Session(profile=settings.get("profile"))
        if "access_key_id" in settings:
            keys = map(settings.get, ("access_key_id", "secret_access_key", "session_token"))
            session.set_credentials(*keys)
        return session

    @cached_property
    def _credentials(self) -> Any:
        from botocore.credentials import AssumeRoleCredentialFetcher, DeferredRefreshableCredentials

        if not (source := self._session.get_credentials()):
            raise StoreError("no AWS credentials were found in the options, the environment or the profile")
        role = {name.removeprefix("assumed_role_"): value for name, value in self._settings.items()}
        if "assumed_role_arn" not in self._settings:
            return source
        request = {
            "RoleSessionName": role.get("session_name", "uimeta"),
            "ExternalId": role.get("external_id"),
            "Policy": role.get("policy"),
            "DurationSeconds": _seconds(role["session_duration"]) if "session_duration" in role else None,
        }
        endpoint = role.get("sts_endpoint") or None

        def sts_client(service: str, **keys: str) -> Any:
            url = endpoint if not endpoint or "://" in endpoint else f"https://{endpoint}"
            region = role.get("sts_region") or self._region
            return self._session.create_client(service, region, endpoint_url=url, **keys)

        given = {name: value for name, value in request.items() if value}
        fetcher = AssumeRoleCredentialFetcher(sts_client, source, role["arn"], given)
        return DeferredRefreshableCredentials(fetcher.fetch_credentials, "assume-role")

    @property
    def _client(self) -> Any:
        """A client for the same endpoint as obstore's. It is made anew each time, with current credentials."""
        from botocore import UNSIGNED
        from botocore.config import Config

        is_virtual = self._is_on("virtual_hosted_style_request")
        endpoint = self._endpoint.replace(f"//{self._bucket}.", "//", 1) if is_virtual else self._endpoint
        proxy = self._setting("proxy_url")
        config = Config(
            signature_version=UNSIGNED if self._is_on("skip_signature") else "s3v4",
            s3={"addressing_style": "virtual" if is_virtual else "path"},
            proxies=dict.fromkeys(("http", "https"), proxy) if proxy else None,
            connect_timeout=5,
            read_timeout=20,
        )
        keys = () if self._is_on("skip_signature") else self._credentials.get_frozen_credentials()
        return self._session.create_client(
            "s3",
            self._region,
            endpoint_url=endpoint or f"https://s3.{self._region}.amazonaws.com",
            verify=False if self._is_on("allow_invalid_certificates") else None,
            config=config,
            **dict(zip(("aws_access_key_id", "aws_secret_access_key", "aws_session_token"), keys, strict=False)),
        )

    @property
    def _request(self) -> dict[str, str]:
        return {"Bucket": self._bucket} | ({"RequestPayer": "requester"} if self._is_on("request_payer") else {})

    @property
    def _region(self) -> str:
        return self._setting("region") or self._session.get_config_variable("region") or "us-east-1"

    def _setting(self, name: str) -> str:
        return self._settings.get(name) or os.environ.get(f"AWS_{name.upper()}", "")

    def _is_on(self, name: str) -> bool:
        return is_on(setting := self._setting(name)) or setting.lower() == "requester"


def _seconds(duration: str) -> int:
    if not (match := re.fullmatch(r"([0-9]+) *([smh]?)", duration.strip().lower())):
        raise StoreError(f"the role's session duration cannot be {duration!r}; write it like 30m or 1h")
    return int(match[1]) * _SECONDS_BY_UNIT[match[2]]


@contextmanager
def _botocore_errors() -> Iterator[None]:
    with importing_client("AWS profiles and assumed roles need botocore", "botocore"):
        from botocore.exceptions import BotoCoreError, ClientError
    try:
        yield
    except (BotoCoreError, ClientError) as error:
        raise StoreError(f"AWS: {error}") from None
