"""Rules that keep the source and the manual easy to find one's way in."""

import ast
import re
from collections import Counter

from tests import ROOT

PAGES = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]


def prose(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text("utf-8"))


def links(page):
    """Each link within the project: its file, and the heading in it."""
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", prose(page)):
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_no_two_classes_share_a_name():
    modules = [ast.parse(file.read_text("utf-8")) for file in (ROOT / "realtime").rglob("*.py")]
    counts = Counter(node.name for module in modules for node in module.body if isinstance(node, ast.ClassDef))
    assert counts["Session"] == 1
    assert [name for name, count in counts.items() if count > 1] == []


def test_every_link_in_the_manual_leads_somewhere():
    broken = [
        f"{page.name}: {target.name}#{anchor}"
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    listed = {target for target, _ in links(PAGES[0])}
    assert [page.name for page in PAGES[1:] if page.resolve() not in listed] == []
