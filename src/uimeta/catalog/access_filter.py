"""The rule for which attempts someone may see. It applies both to one attempt and to the rows of the catalog."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from uimeta.catalog.query import AclUser
from uimeta.model.application import Acls, Attempt, matches_any

if TYPE_CHECKING:
    from uimeta.catalog.part import CatalogPart
    from uimeta.columns import Mask


@dataclass(frozen=True, eq=False)
class AccessFilter:
    """Admits the attempts that are in a tenant's share and that Spark's ACLs show to a user. None sets no condition."""

    share: Mapping[str, tuple[str, ...]] | None = None
    acl_user: AclUser | None = None
    # It is given the URL of the log that an attempt was converted from.
    sees_source: Callable[[str], bool] | None = None

    @property
    def sees_everything(self) -> bool:
        return self.share is None and self.acl_user is None and self.sees_source is None

    def sees(self, attempt: Attempt) -> bool:
        if self.share is not None and not attempt.is_in_share(self.share):
            return False
        if (acl_user := self.acl_user) is None:
            return True
        acls = attempt.acls or Acls()
        named = acl_user.user == attempt.user or not {acl_user.user, "*"}.isdisjoint(acls.users)
        return bool(acl_user.user) and (named or not {*acl_user.groups, "*"}.isdisjoint(acls.groups))

    def rows(self, part: "CatalogPart") -> "Mask":
        seen = np.full(part.length, self.share is None)
        for by, patterns in (self.share or {}).items():
            texts = part.texts[by]
            seen |= texts.among([label for label in texts.labels.to_pylist() if matches_any(label, patterns)])
        if self.sees_source:
            seen &= part.from_sources(self.sees_source)
        return seen & part.visible_to(self.acl_user) if self.acl_user else seen
