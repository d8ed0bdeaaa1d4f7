import re
import shutil
from html import unescape
from xml.etree import ElementTree

import numpy as np
import pygraphviz
import pytest

import bytelift
from bytelift.backends.llvm import machine
from bytelift.flow import analyze
from bytelift.flow.export import to_dot
from bytelift.passes import PASSES
from bytelift.report.listings import units_of
from bytelift.report.page import render
from tests.oracle import fresh_compiler
from tests.report.programs import called, mixed, mixed_arguments, module_from

MARKUP = '</script><img src=x onerror="window.hit=1">&amp;{{7*7}}<!--'


def stencil(a, out):
    for i in range(1, len(a) - 1):
        if a[i] > 0:
            out[i] = a[i - 1] + a[i + 1]
    return out * 2.0 + 1.0


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


@pytest.fixture(scope="module")
def marked_up(tmp_path_factory):
    """A function whose file, name, source and constants all hold markup."""
    path = tmp_path_factory.mktemp("page") / "<b onclick='x'>&lt;.py"
    source = f"import sys\ndef f(n):\n    for i in range(n):\n        sys.intern({MARKUP!r})  # {MARKUP}\n"
    function = module_from(path, source.encode()).f
    function.__code__ = function.__code__.replace(co_qualname=MARKUP)
    return function


@pytest.fixture(scope="module")
def reports(marked_up):
    with fresh_compiler():
        functions = called(mixed, *mixed_arguments()), called(marked_up, 3)
        yield [bytelift.explain(function) for function in functions]


def instructions(lines):
    return [line.split("#")[0].split() for line in lines if re.match(r"\s+[a-z]", line)]


@pytest.mark.parametrize(("function", "args"), [(stencil, (np.ones(99), np.ones(99))), (fibonacci, (9,))])
def test_the_listings_are_those_of_the_code_that_runs(function, args):
    with fresh_compiler():
        jitted = called(function, *args)
        regions = bytelift.explain(jitted).regions
        assert regions and any("calls itself" in each.cause for each in regions) == (function is fibonacci)
        for region in regions:
            unit = units_of(region)[0]
            assert [stage.name for stage in unit.stages] == ["captured", *(each.name for each in PASSES)]
            running = machine.assembly(region._compiled.native.text).split("\n")
            assert instructions(row.text for row in unit.assembly) == instructions(running)
            assert unit == units_of(region)[0]


def test_rows_lead_back_to_their_lines(reports):
    region, *kernels = units_of(reports[0].regions[0])
    lines = {line.number: line.text for excerpt in reports[0].excerpts for line in excerpt.lines}
    for rows in (region.stages[0].rows, region.assembly):
        roots = [row for row in rows if re.match(r"(.* = | +[fv]?)sqrt", row.text)]
        assert roots and all("math.sqrt" in lines[row.spot[1]] for row in roots)
    assert any("np.exp" in lines[line] for kernel in kernels for _, line in kernel.spots)


def test_the_notebook_display_is_text_without_scripts(reports):
    shown = reports[1]._repr_html_()
    assert "<script" not in shown and "<img" not in shown and MARKUP in unescape(shown)


def test_text_in_dot_stays_text(marked_up):
    graph = pygraphviz.AGraph(string=to_dot(analyze(marked_up)))
    texts = ElementTree.fromstring(graph.draw(format="svg", prog="dot")).iterfind(".//{*}text")
    assert MARKUP in [each.text for each in texts]


def test_a_page_for_no_function():
    assert "Nothing was compiled" in render([], "empty")


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_in_a_browser(reports, tmp_path):
    from playwright.sync_api import sync_playwright

    path = tmp_path / "report.html"
    path.write_text(render(reports, MARKUP), encoding="utf-8")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        complaints, requests = [], []
        page.on("console", complaints.append)
        page.on("pageerror", complaints.append)
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        plain, hostile = (page.locator("article", has_text=text) for text in ("damped", "sys.intern"))

        plain.locator(".source .row", has_text="math.sqrt").click()
        assert "math.sqrt" in plain.locator(".cfg .chosen").text_content()
        assert plain.locator(".cfg .loop").count() == 1 and plain.locator(".cfg .held").count() > 1
        for view in ("bytecode", "ir", "assembly"):
            for article in (plain, hostile):
                article.locator(f"[data-view={view}]").click()
            assert any("sqrt" in text for text in plain.locator(".listing .chosen").all_text_contents())
        plain.locator("[data-view=ir]").click()
        plain.locator("[data-pass=hoist]").click()
        plain.locator(".listing .changed[data-line]", has_text="sqrt").first.click()
        assert "math.sqrt" in plain.locator(".source .chosen").text_content()

        hostile.locator("[data-view=bytecode]").click()
        for place in (page.locator("h1"), hostile.locator(".source"), hostile.locator(".listing")):
            assert MARKUP in place.text_content()
        assert page.locator("img, [onclick]").count() == 0 and page.evaluate("window.hit") is None

        light = page.evaluate("getComputedStyle(document.body).backgroundColor")
        page.emulate_media(color_scheme="dark")
        page.set_viewport_size({"width": 380, "height": 800})
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light
        assert page.evaluate("document.documentElement.scrollWidth") <= 380
        assert (complaints, requests) == ([], [path.as_uri()])
