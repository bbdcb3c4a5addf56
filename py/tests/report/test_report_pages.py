from html.parser import HTMLParser

import numpy as np
import pytest
from google.protobuf.message import Message

from kernvet.report import pages
from kernvet.report.model import Report
from kernvet.spec.cell_maps import cell_map
from kernvet.spec.proto import report_pb2
from kernvet.spec.proto.finding_pb2 import Finding, Site

HOSTILE = '"><script>alert(1)</script>&'
MODULE = "HloModule m\nENTRY e {\n a = s8[4] parameter(0)\n b = s8[4] multiply(a, a)\n ROOT c = s8[4] abs(b)\n}"


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def count(self, tag, style):
        return sum(name == tag and attributes.get("class") == style for name, attributes in self.tags)


def filled(message, depth=0):
    """Every string of every field is hostile."""
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        if isinstance(value, str):
            setattr(message, field.name, HOSTILE)
        elif isinstance(value, int | float):
            setattr(message, field.name, 1)
        elif isinstance(value, Message):
            filled(value, depth + 1)
        elif hasattr(value, "add") and depth < 4:
            filled(value.add(), depth + 1)
        elif field.type == field.TYPE_STRING:
            value.append(HOSTILE)
    return message


def test_every_field_stays_text_and_nothing_is_loaded():
    report = filled(report_pb2.Report())
    for page in map(Page, (pages.render(report), pages.render_index({"javascript:" + HOSTILE: report}))):
        assert HOSTILE in page.text
        assert not [tag for tag, attributes in page.tags if tag == "script" or "src" in attributes]
        assert all(attributes["href"].startswith("./") for tag, attributes in page.tags if tag == "a")


def test_a_race_shows_both_lines_among_their_neighbours(tmp_path):
    (source := tmp_path / "k.cu").write_text("before\n  read it\nbetween\n  write it\nafter\n")
    sites = [Site(file=str(source), line=2, text="read it"), Site(file=str(source), line=4, text="write it")]
    report = report_pb2.Report(findings=[Finding(kind="race", sites=sites)])
    page = Page(pages.render(report))
    assert page.count("mark", None) == 2 and "between" in page.text
    source.write_text("another\nfile\n")
    page = Page(pages.render(report))
    assert "write it" in page.text and "another" not in page.text


@pytest.mark.parametrize(
    ("wrong", "rows"),
    [(np.eye(2, 3, dtype=bool), ["#..", ".#."]), (np.array(True), ["#"]), (np.arange(127) > 122, ["." * 61 + "+##"])],
)
def test_the_map_of_wrong_cells(wrong, rows):
    cells = cell_map(wrong)
    assert list(cells.rows) == rows
    page = Page(pages.render(report_pb2.Report(findings=[Finding(kind="wrong_value", cells=cells)])))
    assert page.count("rect", "all") == "".join(rows).count("#")


def test_the_graph_marks_the_faulty_instruction():
    report = report_pb2.Report()
    report.cases.add().fuzzing.isolations.add(instruction="b", small_module=MODULE)
    page = Page(pages.render(report))
    assert [box["class"] for tag, box in page.tags if tag == "rect"] == ["none", "marked", "none"]
    assert page.count("path", "edge") == 2


def test_assert_ok_gives_the_reports_text():
    Report(report_pb2.Report(ok=True)).assert_ok()
    with pytest.raises(AssertionError, match="UNKNOWN k.fuzz"):
        Report(report_pb2.Report(kernel="k", check="fuzz", verdict="unknown")).assert_ok()
