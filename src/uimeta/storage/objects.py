"""S3, Google Cloud Storage and Azure Blob Storage, through obstore."""

import logging
import os
import random
import re
import time
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import chain, pairwise
from typing import TYPE_CHECKING, BinaryIO

import obstore
from obstore.exceptions import AlreadyExistsError, BaseError, GenericError, PreconditionError

from uimeta.extras import has_botocore
from uimeta.storage.base import Access, Entry, Listing, Store, checked_path, checked_prefix, count_request
from uimeta.storage.buckets import Bucket, connect
from uimeta.storage.errors import AlreadyExists, InvalidPath, NotFound, StoreError
from uimeta.storage.options import PROVIDERS
from uimeta.storage.stream import open_stream

if TYPE_CHECKING:
    from obstore import GetOptions, GetResult, ObjectMeta

_PAGE_SIZE = 1000
_CREATE_ATTEMPTS = 6
_BACKOFF_SECONDS = 0.025
_MAX_KEY_BYTES = 1024
_LARGE_UPLOAD_BYTES = 4 << 20
_PIECE_BYTES = 256 << 10
# The standard answer, MinIO's for the tail of an empty object, and Azurite's for a range that starts at the end.
_NO_SUCH_RANGE = re.compile(r'416 Range Not Satisfiable|"bytes 0--1/0"|Wanted range starting at')
_EXISTS = re.compile(r"412 Precondition Failed|304 Not Modified|<Code>BlobAlreadyExists<")
_BROKEN_CONNECTION = re.compile(r"in [0-9.]+\w+ - HTTP error")
_INVALID_KEY = re.compile(r"contained empty path segment|illegal character sequence")
_UNUSABLE_CHARACTER = re.compile(r"[\0-\x1f\x7f\ud800-\udfff]")

logger = logging.getLogger(__name__)


class _PastTheEnd(Exception):
    """The range starts at or after the end of the object."""


class ObjectStore(Store):
    """The objects under a prefix of a bucket or container."""

    flat = True

    def __init__(self, url: str, options: Mapping[str, str]) -> None:
        super().__init__(url, options)
        scheme, _, rest = url.partition("://")
        self._provider = PROVIDERS[scheme]
        self._authority, _, root = rest.partition("/")
        self._root = root and f"{root}/"

    @property
    def _bucket(self) -> Bucket:
        return connect(self._provider, self._authority, frozenset(self.options.items()), os.getpid())

    def _walk(self, prefix: str, start_after: str) -> Iterator[Entry]:
        # The client drops the slash that ends a directory marker, which then looks like an empty file.
        for entry, following in pairwise(chain(self._keys(prefix, start_after), [None])):
            if entry and not (following and not entry.size and following.path.startswith(f"{entry.path}/")):
                yield entry

    def _keys(self, prefix: str, start_after: str) -> Iterator[Entry]:
        after = max(prefix, start_after)
        with self._request("list", prefix):
            try:
                for entry in map(self._entry, self._objects(prefix, start_after)):
                    if entry.path > after:
                        yield entry
                        start_after = after = entry.path
            except BaseError as error:
                rest = self._list_past_invalid_keys(error, prefix, start_after, delimited=False)
                entries = (self._entry(found) for found in rest if not isinstance(found, str))
                yield from (entry for entry in entries if entry.path > after)

    def _objects(self, prefix: str, start_after: str) -> Iterator["ObjectMeta"]:
        offset = self._key(start_after.rstrip("/")) if start_after else None
        pages = obstore.list(self._bucket.client, self._key(prefix) or None, offset=offset, chunk_size=_PAGE_SIZE)
        while True:
            count_request("list")
            page = next(pages, [])
            self._bucket.known_to_exist = True
            yield from page
            if len(page) < _PAGE_SIZE:
                return

    def list_dir(self, prefix: str = "") -> Listing:
        prefix = checked_prefix(prefix)
        count_request("list")
        children: list[ObjectMeta | str]
        with self._request("list", prefix):
            try:
                result = obstore.list_with_delimiter(self._bucket.client, self._key(prefix) or None)
                children = [*result["objects"], *result["common_prefixes"]]
            except BaseError as error:
                children = list(self._list_past_invalid_keys(error, prefix, "", delimited=True))
        for _ in range((len(children) - 1) // _PAGE_SIZE):
            count_request("list")
        directories = {child[len(self._root) :] for child in children if isinstance(child, str)}
        entries = (self._entry(child) for child in children if not isinstance(child, str))
        files = [entry for entry in entries if entry.path != prefix and (entry.size or entry.path not in directories)]
        return Listing(files, sorted(directories))

    def _list_past_invalid_keys(
        self, error: BaseError, prefix: str, start_after: str, *, delimited: bool
    ) -> Iterator["ObjectMeta | str"]:
        """Repeats a listing that obstore gave up at a key which is no path, such as `a//b`, and leaves such keys out.

        Hadoop cannot open them either, so none is a log that Spark wrote. Any other error is raised again.
        """
        if not _INVALID_KEY.search(str(error)):
            raise error
        count_request("list")
        directory = self._key(prefix) and f"{self._key(prefix)}/"
        for found in self._bucket.list_any_keys(directory, start_after and self._key(start_after), delimited=delimited):
            key = (found if isinstance(found, str) else found["path"]).removesuffix("/")
            if _UNUSABLE_CHARACTER.search(key) or not {"", ".", ".."}.isdisjoint(key.split("/")):
                _warn_of_invalid_key(self.url.partition("://")[0], self._authority, key)
            else:
                yield key if isinstance(found, str) else {**found, "path": key}

    def stat(self, path: str) -> Entry:
        count_request("stat")
        try:
            with self._request("read", path):
                return self._entry(obstore.head(self._bucket.client, self._key(checked_path(path))))
        except NotFound:
            # The answer to HEAD has no body, so it is the same for a mistyped bucket. A listing fails for that.
            if not self._bucket.known_to_exist:
                next(self._keys(path, ""), None)
            raise

    def read(self, path: str, start: int = 0, length: int | None = None) -> bytes:
        if length == 0:
            self.stat(path)
            return b""
        options: GetOptions = {"range": (start, start + length)} if length else _from_offset(start)
        with suppress(_PastTheEnd), self._request("read", path):
            return bytes(self._get(path, options).bytes())
        return b""

    def read_tail(self, path: str, length: int) -> bytes:
        # Azure has no ranges that count from the end.
        if self._provider == "azure" or not length:
            size = self.stat(path).size
            return self.read(path, max(size - length, 0), min(size, length))
        with suppress(_PastTheEnd), self._request("read", path):
            return bytes(self._get(path, {"range": {"suffix": length}}).bytes())
        return b""

    def open(self, path: str, offset: int = 0) -> BinaryIO:
        return open_stream(self._pieces(path, offset))

    def _pieces(self, path: str, offset: int) -> Generator[memoryview, None, None]:
        """An object's bytes. Servers drop the connection of a slow reader, so it resumes within the same version."""
        version: GetOptions = {}
        with suppress(_PastTheEnd), self._request("read", path):
            while True:
                started_at = offset
                response = self._get(path, _from_offset(offset) | version)
                version = {"if_match": response.meta["e_tag"]}
                try:
                    for piece in response.stream(_PIECE_BYTES):
                        offset += len(piece)
                        yield memoryview(piece)
                    return
                except BaseError:
                    if offset == started_at:
                        raise

    def _get(self, path: str, options: "GetOptions") -> "GetResult":
        count_request("read")
        try:
            return obstore.get(self._bucket.client, self._key(checked_path(path)), options=options)
        except BaseError as error:
            if _NO_SUCH_RANGE.search(str(error)) and "if_match" not in options:
                raise _PastTheEnd from None
            raise

    def create(self, path: str, data: bytes | BinaryIO, access: Access | None = None) -> None:
        key = self._key(checked_path(path))
        # Only a single request can be conditional, and the client holds all of one in memory anyway.
        content = data if isinstance(data, bytes) else data.read()
        client = self._bucket.upload_client if len(content) > _LARGE_UPLOAD_BYTES else self._bucket.client
        with self._request("write", path):
            for attempt in range(1, _CREATE_ATTEMPTS + 1):
                count_request("create")
                try:
                    obstore.put(client, key, content, mode="create")
                    return
                except (AlreadyExistsError, GenericError) as error:
                    # The client calls every 409 "already exists". S3 also answers so while another write is under way.
                    is_conflict = isinstance(error, AlreadyExistsError)
                    if is_conflict and (_EXISTS.search(str(error)) or self.has_file(path)):
                        raise AlreadyExists(f"{self.url_of(path)} already exists") from None
                    # The client does not repeat a conditional write whose connection broke, but a second cannot harm.
                    if attempt == _CREATE_ATTEMPTS or not (is_conflict or _BROKEN_CONNECTION.search(str(error))):
                        raise
                time.sleep(random.uniform(0, _BACKOFF_SECONDS * 2**attempt))

    def delete(self, path: str) -> None:
        count_request("delete")
        with suppress(NotFound), self._request("delete", path):
            obstore.delete(self._bucket.client, self._key(checked_path(path)))

    def has_directory(self, prefix: str) -> bool:
        return next(self._keys(checked_prefix(prefix), ""), None) is not None

    def remove_directory(self, path: str) -> None:
        """A directory in a bucket is only a marker, which each of Hadoop's connectors writes in its own way."""
        if self.has_directory(checked_path(path)):
            return
        if self._provider == "azure":
            with suppress(NotFound), self._request("delete", path):
                if self._get(path, {"head": True}).attributes.get("hdi_isfolder") == "true":
                    self.delete(path)
        # A driver has no botocore, and removes only directories that it made itself, which have no marker.
        elif (aws := self._bucket.aws) and has_botocore():
            count_request("delete")
            with self._request("delete", path):
                aws.delete(f"{self._key(path)}/")
            self.delete(f"{path}_$folder$")

    def _key(self, path: str) -> str:
        key = (self._root + path).removesuffix("/")
        if _UNUSABLE_CHARACTER.search(key) or len(key.encode()) > _MAX_KEY_BYTES:
            raise InvalidPath(f"{path!r} is too long for {self.url}, or has a character that it cannot hold")
        return key

    def _entry(self, meta: "ObjectMeta") -> Entry:
        modified_ms = int(meta["last_modified"].timestamp() * 1000)
        # Azure quotes an ETag in a header, but not in a listing.
        version = (meta["e_tag"] or f"{modified_ms}-{meta['size']}").strip('"')
        return Entry(meta["path"][len(self._root) :], meta["size"], modified_ms, version)

    @contextmanager
    def _request(self, verb: str, path: str) -> Iterator[None]:
        url = self.url_of(path)
        try:
            yield
        except PreconditionError:
            raise StoreError(f"cannot {verb} {url}: it was replaced meanwhile; try again") from None
        except (BaseError, OSError, ValueError, StoreError) as error:
            no_bucket = re.search("NoSuchBucket|ContainerNotFound", str(error))
            if isinstance(error, FileNotFoundError) and verb in ("read", "delete") and not no_bucket:
                raise NotFound(f"{url} does not exist") from None
            # The original is left out of tracebacks too: a URL's query can hold a signature.
            cause = re.sub(r"(https?://[^\s?]*)\?\S*", r"\1", str(error).partition("\n\nDebug source")[0])
            if isinstance(error, AlreadyExistsError):
                cause = cause.partition("already exists: ")[2] or cause
            raise StoreError(f"cannot {verb} {url}: {' '.join(cause.split())[:600]}") from None


def _from_offset(offset: int) -> "GetOptions":
    return {"range": {"offset": offset}} if offset else {}


@lru_cache(maxsize=1000)
def _warn_of_invalid_key(scheme: str, bucket: str, key: str) -> None:
    logger.warning("%s://%s has the key %r, which is left out because it is not a valid path", scheme, bucket, key)
