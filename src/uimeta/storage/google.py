"""What obstore cannot do on Google Cloud Storage: federated credential files, and keys that are no valid paths."""

import json
import os
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any
from xml.etree import ElementTree

from uimeta.storage.errors import StoreError
from uimeta.storage.provider_clients import importing_client, is_on, listed_object

if TYPE_CHECKING:
    from obstore import ObjectMeta
    from obstore.store import GCSCredential

_FILE_SETTINGS = ("service_account", "service_account_path", "application_credentials")
_KINDS = ("external_account", "external_account_authorized_user", "impersonated_service_account")
_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]


def with_federated_credentials(settings: dict[str, Any]) -> dict[str, Any]:
    """The client's settings, with a provider in place of a credential file of such a kind."""
    file = _credential_file(settings)
    try:
        description = json.loads(file.read_bytes()) if file else {}
    except (OSError, ValueError):
        # The client says what is wrong with a file that it needs.
        return settings
    if not (isinstance(description, dict) and description.get("type") in _KINDS):
        return settings

    with importing_client(f"the federated credentials in {file} need google-auth", "google-auth", "urllib3"):
        from google.auth.exceptions import GoogleAuthError
        from google.auth.transport.urllib3 import Request
    try:
        credentials = _credentials(description)
    except (GoogleAuthError, ValueError, LookupError, TypeError) as error:
        raise StoreError(f"cannot use the credentials in {file}: {error}") from None
    request = Request(_http(settings))

    def provide() -> "GCSCredential":
        credentials.refresh(request)
        return {"token": credentials.token, "expires_at": credentials.expiry and credentials.expiry.replace(tzinfo=UTC)}

    others = {name: value for name, value in settings.items() if name not in _FILE_SETTINGS}
    return others | {"credential_provider": provide}


def list_objects(
    bucket: str, settings: Mapping[str, Any], prefix: str, start_after: str, *, delimited: bool
) -> Iterator["ObjectMeta | str"]:
    """Yield the objects under a prefix and, if `delimited`, its directories, with their keys exactly as they are."""
    with importing_client("a key is no valid path, and listing past it needs google-auth", "google-auth", "urllib3"):
        from google.auth.exceptions import GoogleAuthError
        from urllib3.exceptions import HTTPError
    url = f"{settings.get('base_url') or os.environ.get('GOOGLE_BASE_URL', 'https://storage.googleapis.com')}/{bucket}"
    query = {"list-type": "2", "prefix": prefix, "start-after": start_after, "delimiter": "/" * delimited}
    try:
        http = _http(settings)
        headers = {"Authorization": f"Bearer {token}"} if (token := _token(settings, http)) else {}
        while True:
            reply = http.request(
                "GET", url, fields={name: text for name, text in query.items() if text}, headers=headers
            )
            if reply.status != 200:
                raise StoreError(f"Google answered with status {reply.status}")
            page = ElementTree.fromstring(reply.data)
            yield from (directory.text or "" for directory in page.iterfind("{*}CommonPrefixes/{*}Prefix"))
            for found in page.iterfind("{*}Contents"):
                key, size, modified = (found.findtext(f"{{*}}{name}", "") for name in ("Key", "Size", "LastModified"))
                yield listed_object(key, int(size), datetime.fromisoformat(modified), found.findtext("{*}ETag"))
            if not (more := page.findtext("{*}NextContinuationToken")):
                return
            query["continuation-token"] = more
    except (GoogleAuthError, HTTPError, ElementTree.ParseError) as error:
        raise StoreError(f"Google: {error}") from None


def _token(settings: Mapping[str, Any], http: Any) -> str | None:
    """An access token for the identity that obstore uses."""
    from google.auth import compute_engine
    from google.auth.transport.urllib3 import Request

    if provide := settings.get("credential_provider"):
        return str(provide()["token"])
    if "bearer_token" in settings or _is_anonymous(settings):
        return settings.get("bearer_token")
    key = settings.get("service_account_key") or os.environ.get("GOOGLE_SERVICE_ACCOUNT_KEY")
    file = _credential_file(settings)
    description = key or (file and file.exists() and file.read_text())
    credentials = _credentials(json.loads(description)) if description else compute_engine.Credentials()
    credentials.refresh(Request(http))
    return str(credentials.token)


def _is_anonymous(settings: Mapping[str, Any]) -> bool:
    return is_on(settings.get("skip_signature") or os.environ.get("GOOGLE_SKIP_SIGNATURE", ""))


def _http(settings: Mapping[str, Any]) -> Any:
    import urllib3

    proxy, timeout = settings.get("proxy_url"), urllib3.Timeout(connect=5, read=20)
    return urllib3.ProxyManager(proxy, timeout=timeout) if proxy else urllib3.PoolManager(timeout=timeout)


def _credential_file(settings: Mapping[str, Any]) -> Path | None:
    """The file that the client would use."""
    if _is_anonymous(settings) or "service_account_key" in settings or "GOOGLE_SERVICE_ACCOUNT_KEY" in os.environ:
        return None
    named = [*map(settings.get, _FILE_SETTINGS), *(os.environ.get(f"GOOGLE_{name.upper()}") for name in _FILE_SETTINGS)]
    gcloud = os.environ.get("CLOUDSDK_CONFIG") or f"{os.environ.get('HOME', '')}/.config/gcloud"
    return Path(next(filter(None, named), f"{gcloud}/application_default_credentials.json"))


def _credentials(description: dict[str, Any]) -> Any:
    """The library's own loader is not used, since it also looks up the project, which needs further permissions."""
    from google.auth import aws, external_account_authorized_user, identity_pool, impersonated_credentials, pluggable
    from google.oauth2 import credentials, service_account

    if description["type"] == "service_account":
        # As obstore does, it signs its own token.
        account = service_account.Credentials.from_service_account_info(description, scopes=_SCOPES)
        return account.with_always_use_jwt_access(True)
    if description["type"] == "authorized_user":
        return credentials.Credentials.from_authorized_user_info(description)
    if description["type"] == "impersonated_service_account":
        return impersonated_credentials.Credentials.from_impersonated_service_account_info(description, _SCOPES)
    if description["type"] == "external_account_authorized_user":
        return external_account_authorized_user.Credentials.from_info(description)
    source = description["credential_source"]
    kind: Any = aws if "environment_id" in source else pluggable if "executable" in source else identity_pool
    return kind.Credentials.from_info(description, scopes=_SCOPES)
