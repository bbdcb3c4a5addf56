"""The pages of real runs, as Chromium lays them out. They run no script, so an outer page measures them."""

import html
import json
import os
import re
import shutil
from pathlib import Path

import pytest

from kernvet.report import pages
from kernvet.report.model import Report
from kernvet.support.workers import run_tool

SAMPLES = Path(__file__).parents[3] / "testdata" / "stored" / "reports"
HOSTILE = "</title><img src=x><script>top.hit=1</script>"
BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
FLAGS = (
    *("--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND"),
    *(["--no-sandbox"] if os.geteuid() == 0 else []),  # Chromium refuses to start as root without it.
)
MEASURE = """
const box = e => { const r = e.getBoundingClientRect(); return [r.left, r.top, r.right, r.bottom] };
onload = () => document.body.textContent = JSON.stringify(Object.fromEntries([...frames_].map(frame => {
  const page = frame.contentDocument, all = selector => [...page.querySelectorAll(selector)];
  return [frame.name, {
    text: page.body.innerText,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    foreign: all("img, script, iframe, link").length + (window.hit || 0),
    marks: all("mark").map(e => e.innerText),
    links: all("a").map(e => e.getAttribute("href")),
    figures: all("svg").map(svg => ({
      box: box(svg),
      rects: [...svg.querySelectorAll("rect")].map(e => [e.getAttribute("class"), getComputedStyle(e).fill, box(e)]),
      texts: [...svg.querySelectorAll("text")].map(e => [e.textContent, box(e)]),
    })),
  }];
})));
"""

pytestmark = pytest.mark.skipif(BROWSER is None, reason="there is no Chromium on PATH")


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    reports = {file.stem: Report.from_json(file.read_text()).message for file in sorted(SAMPLES.glob("*.json"))}
    reports["hostile"] = Report.from_json(
        re.sub("racy|tile|reverse", HOSTILE, (SAMPLES / "race.json").read_text())
    ).message
    sources = {name: pages.render(report) for name, report in reports.items()} | {"index": pages.render_index(reports)}
    frames = "".join(
        f'<iframe name="{name}{suffix}" width={width} height=900 srcdoc="{html.escape(source)}"></iframe>'
        for name, source in sources.items()
        for suffix, width in (("", 1000), (" on a phone", 380))
    )
    folder = tmp_path_factory.mktemp("browser")
    script = f'<script>const frames_ = document.querySelectorAll("iframe"); {MEASURE}</script>'
    (folder / "all.html").write_text(f'<meta charset="utf-8"><body>{frames}{script}', "utf-8")
    command = [BROWSER, *FLAGS, f"--user-data-dir={folder / 'profile'}", "--dump-dom", (folder / "all.html").as_uri()]
    done = run_tool(command, 300, env={"HOME": str(folder)})
    if done.returncode:
        pytest.skip(f"Chromium does not start here: {done.stderr[-200:]}")
    return json.loads(html.unescape(re.search("<body>(.*)</body>", done.stdout, re.DOTALL)[1]))


def holds(outer, inner):
    return all(outer[axis] - 1 <= inner[axis] and inner[axis + 2] <= outer[axis + 2] + 1 for axis in (0, 1))


def apart(one, two):
    return any(one[axis + 2] <= two[axis] or two[axis + 2] <= one[axis] for axis in (0, 1))


def test_nothing_is_cut_off_and_nothing_is_loaded(seen):
    for name, page in seen.items():
        assert (page["overflow"], page["foreign"]) == (0, 0), name
        for figure in page["figures"]:
            assert all(holds(figure["box"], part[-1]) for part in figure["rects"] + figure["texts"]), name


def test_names_and_source_stay_text(seen):
    assert HOSTILE in seen["hostile"]["text"] and HOSTILE in seen["index"]["text"]
    assert all(HOSTILE in mark for mark in seen["hostile"]["marks"])


def test_a_race_marks_both_lines(seen):
    assert [mark.split()[:2] for mark in seen["race"]["marks"]] == [["write", "14"], ["read", "15"]]


def test_wrong_cells_stand_out(seen):
    [figure] = seen["wrong_cells"]["figures"]
    fills = [fill for _, fill, _ in figure["rects"]]
    assert sorted(map(fills.count, set(fills))) == [84, 576 - 84]


def test_the_faulty_fusion_is_marked_in_a_legible_graph(seen):
    optimized, small = seen["miscompile_in_a_graph"]["figures"][-2:]
    for graph in (optimized, small):
        boxes = [box for _, _, box in graph["rects"]]
        assert all(apart(one, two) for number, one in enumerate(boxes) for two in boxes[:number])
        assert all(any(holds(box, place) for box in boxes) for _, place in graph["texts"])
    [marked] = [box for style, _, box in optimized["rects"] if style == "marked"]
    assert "dynamic-update-slice_fusion" in next(text for text, place in optimized["texts"] if holds(marked, place))


def test_a_layout_shows_its_interval_and_both_orders(seen):
    gain, blocks = seen["layout_with_blocks"]["figures"]
    [zero] = [place for text, place in gain["texts"] if text == "0"]
    assert gain["rects"][0][2][0] > zero[2]
    before, after = (blocks["rects"][half::1][: len(blocks["rects"]) // 2] for half in (0, len(blocks["rects"]) // 2))
    assert [style for style, *_ in after] == sorted(style for style, *_ in before)


def test_the_index_puts_failures_first(seen):
    verdicts = re.findall(r"^(failed|passed)\t", seen["index"]["text"], re.MULTILINE)
    assert verdicts == sorted(verdicts) and len(verdicts) == len(seen["index"]["links"]) > 5
