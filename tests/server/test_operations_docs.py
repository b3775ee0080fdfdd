"""The manual keeps up with the program. `UPDATE_DOCS=1 pytest` on this file rewrites the command reference."""

import os
import re

import click

from testing.support import ROOT
from uimeta.cli import main
from uimeta.server.metrics import FAMILIES

CONFIGURATION = ROOT / "docs" / "configuration.md"
MARK = "<!-- The rest is generated: UPDATE_DOCS=1 pytest tests/server/test_operations_docs.py -->\n"


def default_of(option):
    if isinstance(option.show_default, str):
        return option.show_default
    if option.is_flag:
        return "on" if option.default is True else "off"
    return f"`{option.default}`" if isinstance(option.default, str | int | float) else ""


def row_of(option):
    value = (
        "/".join(option.type.choices) if isinstance(option.type, click.Choice) else option.type.name.split()[0].upper()
    )
    names = ", ".join([*option.opts, *option.secondary_opts]) + (
        "" if option.is_flag else f" {option.metavar or value}"
    )
    notes = [option.help, option.multiple and "May be repeated.", not option.envvar and "It has no variable."]
    cells = (f"`{names}`", default_of(option), " ".join(filter(None, notes)))
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |\n"


def table_of(rows):
    return "\n| Option | Default | Meaning |\n|---|---|---|\n" + "".join(rows) if rows else ""


def reference():
    commands = dict(sorted(main.commands.items()))
    rows = {name: [row_of(p) for p in each.params if isinstance(p, click.Option)] for name, each in commands.items()}
    shared = [row for row in rows["serve"] if row in rows["convert"] and row in rows["follow"]]
    following = [row for row in rows["serve"] if row in rows["follow"] and row not in shared]
    groups = {"shared options": shared, "follower's options": following}
    sections = [f"\n## The {title}\n{table_of(group)}" for title, group in groups.items()]
    for name, command in commands.items():
        usage = " ".join(["uimeta", name, *command.collect_usage_pieces(click.Context(command))])
        taken = [title for title, group in groups.items() if set(group) <= set(rows[name])]
        summary = command.get_short_help_str(200) + (f" It takes the {' and the '.join(taken)}." if taken else "")
        own = [row for row in rows[name] if not any(row in groups[title] for title in taken)]
        sections.append(f"\n## `{usage}`\n\n{summary}\n{table_of(own)}")
    return "".join(sections)


def test_the_reference_has_every_command_and_option():
    written, _, generated = CONFIGURATION.read_text().partition(MARK)
    if os.environ.get("UPDATE_DOCS"):
        CONFIGURATION.write_text(written + MARK + (generated := reference()))
    assert generated == reference(), __doc__


def test_every_variable_that_is_not_an_options_is_documented():
    sources = "".join(path.read_text() for path in (ROOT / "src" / "uimeta" / "cli").glob("*.py"))
    variables = set(re.findall(r'environ\.get\("(UIMETA_\w+)"', sources))
    assert variables
    assert [name for name in variables if f"`{name}`" not in CONFIGURATION.read_text()] == []


def test_every_metric_is_documented():
    text = (ROOT / "docs" / "operations.md").read_text()
    assert [name for name in FAMILIES if f"`{name}" not in text] == []
