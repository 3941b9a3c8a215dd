"""A seeded walk through all that people do to an archive, checked at each step against a model.

Every text that a person gives is unique, so one that is lost, misplaced or replaced shows.
"""

import os
import random
import shutil
from dataclasses import dataclass, field
from itertools import count

import pytest
from collection import edit_sheet

from cutline import decide, export, import_catalogue, import_decisions, replace, undo_replacement
from cutline.exports.fields import ALT_TEXT

WALKS = int(os.environ.get("CUTLINE_TEST_WALKS", "3"))
STEPS = 30


@dataclass(eq=False)
class Item:
    """`acts` are (action, caption, alt text), latest last. One on alt text alone has no action."""

    acts: list = field(default_factory=list)
    catalogue: str | None = None
    sidecar: str | None = None
    """A person's own text, which no export wrote."""
    inherited: tuple = ()
    """What a person had the sidecar say of the picture whose place this one took."""

    @property
    def verdicts(self):
        return [act for act in self.acts if act[0]]

    @property
    def note(self):
        return None if self.verdicts else self.catalogue or self.sidecar

    @property
    def state(self):
        """Every act has a text or a number of its own, so no two states are equal."""
        return self.verdicts[-1:], self.note, self.own_alt_texts[-1:]

    @property
    def own_alt_texts(self):
        return [act for act in self.acts if act[2]]

    def alt_texts(self, machine):
        """Those that it may have. After a rejection, that depends on whose text was rejected."""
        if self.own_alt_texts:
            return [self.own_alt_texts[-1][2]]
        if not self.verdicts:
            return [machine]
        action, text, *_ = self.verdicts[-1]
        if action != "reject":
            return [text]
        return [None] if text == machine else [None, machine]

    def caption(self, machine):
        if self.verdicts:
            return None if self.verdicts[-1][0] == "reject" else self.verdicts[-1][1]
        return self.catalogue or self.sidecar or machine


class Walk:
    def __init__(self, photos, folder, seed):
        self.photos, self.folder, self.random = photos, folder, random.Random(seed)
        self.numbers, self.items, self.sheet = count(1), {}, None
        self.has_rule = False
        for name in ("blank", "blank", "one", "two"):
            self.add(name)
        self.run()

    def new(self, pattern):
        return pattern.format(next(self.numbers))

    def pick(self, wanted=lambda item: True):
        names = [name for name, item in sorted(self.items.items()) if wanted(item)]
        return (name := self.random.choice(names), self.items[name]) if names else (None, None)

    def stamp(self, name):
        os.utime(self.photos / f"{name}.jpg", (moment := next(self.numbers), moment))

    def add(self, seed):
        self.photos.draw(f"{(name := self.new('p{}'))}.jpg", seed)
        self.stamp(name)
        self.items[name] = item = Item()
        if self.random.random() < 0.4:
            item.sidecar = self.new("sidecar {}")
            self.photos.describe(f"{name}.xmp", item.sidecar)

    def run(self):
        self.made = self.new("machine {}")
        self.photos.rerun(self.made)

    @property
    def machine(self):
        return self.made.replace("machine", "mended machine") if self.has_rule else self.made

    def rule(self):
        if self.has_rule:
            undo_replacement()
        else:
            replace("machine", "mended machine")
        self.has_rule = not self.has_rule

    def write_alt_text(self):
        name, item = self.pick()
        decide(self.photos / f"{name}.jpg", alt_text=(text := self.new("alt {}")))
        item.acts.append((None, None, text))

    def edit_folder(self):
        decide(self.photos.folder, caption=(text := self.new("folder {}")))
        for item in self.items.values():
            if not (item.verdicts or item.note):
                item.acts.append(("edit", text, None))

    def edit(self):
        name, item = self.pick()
        decide(self.photos / f"{name}.jpg", caption=(text := self.new("edit {}")))
        item.acts.append(("edit", text, None))

    def judge(self):
        name, item = self.pick(lambda item: not item.verdicts or item.verdicts[-1][0] == "edit")
        if item:
            action = "reject" if item.verdicts else self.random.choice(["approve", "reject"])
            decide(self.photos / f"{name}.jpg", **{action: True})
            is_fixed = action == "approve" and item.note and not item.own_alt_texts
            alt_text = self.machine if is_fixed else None
            item.acts.append((action, item.caption(self.machine), alt_text, next(self.numbers)))

    def undo(self):
        name, item = self.pick(lambda item: item.acts)
        if item:
            decide(self.photos / f"{name}.jpg", undo=True)
            item.acts.pop()

    def table(self):
        """Export a sheet and edit it, or bring in the one that has been lying about."""
        if self.sheet is None:
            export("csv", path := self.folder / "sheet.csv")
            columns = ("caption", "caption", "alt_text")
            rows = {
                name: (item, item.state, self.random.choice(columns), self.new("sheet {}"))
                for name, item in self.items.items()
                if item.caption(self.machine) and self.random.random() < 0.6
            }
            edit_sheet(path, {f"{name}.jpg": {row[2]: row[3]} for name, row in rows.items()})
            self.sheet = list(rows.values())
            return
        stale = 0
        rows = (row for row in self.sheet if row[0] in self.items.values())
        for item, state, column, text in rows:
            if item.state == state:
                item.acts.append(
                    ("edit", text, None) if column == "caption" else (None, None, text)
                )
            else:
                stale += 1
        assert len(import_decisions(self.folder / "sheet.csv").conflicts) == stale
        self.sheet = None

    def catalogue(self):
        listed = self.random.sample(sorted(self.items), 2)
        for name, item in self.items.items():
            item.catalogue = self.new("catalogue {}") if name in listed else None
        lines = [f"{name}.jpg,{self.items[name].catalogue}" for name in listed]
        (table := self.folder / "catalogue.csv").write_text("\n".join(["file,description", *lines]))
        import_catalogue(table)

    def resave(self):
        name, _ = self.pick()
        self.photos.resave(f"{name}.jpg")
        self.stamp(name)
        self.run()

    def copy(self):
        (name, _), new = self.pick(), self.new("p{}")
        shutil.copy(self.photos / f"{name}.jpg", self.photos / f"{new}.jpg")
        self.stamp(new)
        self.items[new] = Item()
        self.run()

    def move(self):
        for name in self.random.sample(sorted(self.items), 2):
            new = self.new("p{}")
            for file in self.photos.folder.glob(f"{name}.*"):
                file.rename(file.with_stem(new))
            self.items[new] = self.items.pop(name)
        self.run()

    def replace(self):
        name, _ = self.pick()
        self.photos.draw(f"{name}.jpg", self.new("other {}"))
        self.stamp(name)
        text = self.photos.described(f"{name}.xmp")
        self.items[name] = Item(inherited=(text,) if text and "machine" not in text else ())
        self.run()

    def export(self):
        before = {name: self.photos.described(f"{name}.xmp") for name in self.items}
        export("xmp")
        for name, item in self.items.items():
            text, caption = self.photos.described(f"{name}.xmp"), item.caption(self.machine)
            if not item.verdicts and before[name] in item.inherited:
                assert text == before[name]
            elif before[name] and before[name].startswith("sidecar"):
                # Only an edit that was made of that very text may take its place.
                is_corrected = item.verdicts and before[name] == item.sidecar
                assert text == before[name] or (is_corrected and caption and text == caption)
            else:
                assert text == caption
                alt_text = next(iter(self.photos.sidecar(f"{name}.xmp").values(ALT_TEXT)), None)
                assert not caption or alt_text in item.alt_texts(self.machine)

    def check(self):
        shown = self.photos.shown("caption, alt_text")
        expected = {f"{n}.jpg": item.caption(self.machine) for n, item in self.items.items()}
        assert {name: caption for name, (caption, _) in shown.items()} == expected
        for name, item in self.items.items():
            assert shown[f"{name}.jpg"][1] in item.alt_texts(self.machine)


@pytest.mark.parametrize("seed", range(WALKS))
def test_a_persons_text_is_never_lost_misplaced_or_replaced_by_the_machines(photos, tmp_path, seed):
    walk = Walk(photos, tmp_path, seed)
    steps = [walk.edit, walk.judge, walk.undo, walk.table, walk.export] * 2
    steps += [walk.write_alt_text, walk.rule, walk.edit_folder]
    steps += [walk.catalogue, walk.resave, walk.copy, walk.move, walk.replace, walk.run]
    for step in walk.random.sample(steps * 2, STEPS):
        print(step.__name__)
        step()
        walk.check()
    walk.export()
