"""Lists a container with Microsoft's own client, which unlike obstore takes keys that are no valid paths."""

import os
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from uimeta.storage.errors import StoreError
from uimeta.storage.provider_clients import importing_client, is_on, listed_object

if TYPE_CHECKING:
    from obstore import ObjectMeta

# The variables from which obstore takes a setting, where they are not simply named after it.
_VARIABLES = {
    "account_key": ("ACCOUNT_KEY", "ACCESS_KEY", "MASTER_KEY"),
    "sas_key": ("SAS_KEY", "SAS_TOKEN"),
}


def list_blobs(
    container: str, settings: Mapping[str, Any], prefix: str, start_after: str, *, delimited: bool
) -> Iterator["ObjectMeta | str"]:
    """Yield the blobs under a prefix and, if `delimited`, its directories, with their keys exactly as they are."""
    need = "a key is no valid path, and listing past it needs Azure's client"
    with importing_client(need, "azure-identity", "azure-storage-blob"):
        from azure.core.exceptions import AzureError
        from azure.storage.blob import BlobPrefix, ContainerClient
    url = _setting(settings, "endpoint") or f"https://{_setting(settings, 'account_name')}.blob.core.windows.net"
    proxies = dict.fromkeys(("http", "https"), settings["proxy_url"]) if "proxy_url" in settings else None
    try:
        with ContainerClient(url, container, _credential(settings), proxies=proxies, retry_total=0) as client:
            for found in client.walk_blobs(prefix) if delimited else client.list_blobs(prefix):
                if isinstance(found, BlobPrefix):
                    yield found.name
                elif found.name > start_after:
                    yield listed_object(found.name, found.size, found.last_modified, found.etag)
    except AzureError as error:
        raise StoreError(f"Azure: {error}") from None


def _credential(settings: Mapping[str, Any]) -> Any:
    from azure.identity import ClientSecretCredential, DefaultAzureCredential, WorkloadIdentityCredential

    if is_on(_setting(settings, "skip_signature")):
        return None
    if key := _setting(settings, "account_key"):
        return {"account_name": _setting(settings, "account_name"), "account_key": key}
    client_id, authority = _setting(settings, "client_id") or None, _setting(settings, "authority_host") or None
    login: Any = {"tenant_id": _setting(settings, "tenant_id"), "client_id": client_id, "authority": authority}
    if file := _setting(settings, "federated_token_file"):
        return WorkloadIdentityCredential(token_file_path=file, **login)
    if secret := _setting(settings, "client_secret"):
        return ClientSecretCredential(client_secret=secret, **login)
    return _setting(settings, "sas_key") or DefaultAzureCredential(managed_identity_client_id=client_id)


def _setting(settings: Mapping[str, Any], name: str) -> str:
    suffixes = _VARIABLES.get(name, (name.upper(),))
    variables = (f"AZURE_{middle}{suffix}" for suffix in suffixes for middle in ("STORAGE_", ""))
    return settings.get(name) or next(filter(None, map(os.environ.get, variables)), "")
