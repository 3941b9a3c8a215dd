"""What a page asks to have recorded, and the changes that it comes to."""

from typing import Literal

from pydantic import BaseModel, Field

from cutline.review.decisions.changes import Change, Verdict
from cutline.review.decisions.log import split_terms
from cutline.review.decisions.states import ItemState

_MOST_AT_ONCE = 10_000
_VERDICTS: dict[str, Verdict] = {"approve": "approve", "edit": "edit", "reject": "reject"}


class Write(BaseModel):
    request: str = ""
    """A page that got no reply sends this again, and is told what came of its first try."""


class Decide(Write):
    photos: dict[str, str] = Field(min_length=1, max_length=_MOST_AT_ONCE)
    """By id, the version that the page showed."""
    action: Literal["approve", "edit", "reject", "add_keyword", "remove_keyword"]
    text: str = ""
    for_alt_text: set[str] = set()
    """The photos of which the alt text is approved or rejected, and not the caption."""
    alt_text: str | None = None
    """If it was written anew."""
    duplicates: bool = False
    add_keywords: list[str] = []
    since: str = ""
    """The log's last entry when the page was drawn."""

    def change(self, item: str, state: ItemState | None) -> Change:
        verdict = _VERDICTS.get(self.action)
        alt_verdict: Verdict | None = None
        if item in self.for_alt_text and verdict != "edit":
            verdict, alt_verdict = None, verdict
        elif item in self.for_alt_text and state and state.alt_text:
            alt_verdict = "approve"  # The caption was corrected on the way.
        terms = (split_terms([self.text], ";") or [""]) if self.action == "add_keyword" else []
        return Change(
            item,
            self.photos[item],
            verdict,
            caption=self.text if verdict == "edit" else None,
            add=[*terms, *split_terms(self.add_keywords, ";")],
            remove=[self.text] if self.action == "remove_keyword" else [],
            alt_verdict=alt_verdict if self.alt_text is None else "edit",
            alt_text=self.alt_text,
        )

    def why_passed_over(self, state: ItemState) -> str | None:
        """Approving a selection takes back no rejection, and does not stop at a missing text."""
        is_current = self.photos[state.item] == state.version
        if not (self.action == "approve" and len(self.photos) > 1 and is_current):
            return None
        if state.item in self.for_alt_text:
            if state.alt_status == "rejected":
                return "its alt text was rejected"
            return None if state.shown_alt_text else "it has no alt text"
        if state.caption or (state.flag and state.shown):
            return None
        return "it was rejected" if state.status == "rejected" else "it has no caption"


class Undo(Write):
    entries: list[str] = Field(min_length=1)
    photo: str = ""
    """An entry may be about several photos. This names the one meant."""
