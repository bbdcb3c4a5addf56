"""The result of a check, as Python users see it."""

import json
from typing import Any

from google.protobuf import json_format
from google.protobuf.message import Message

from kernvet.report import pages, text
from kernvet.spec.proto import report_pb2
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.verdicts import Verdict
from kernvet.support.errors import InputError
from kernvet.support.stored import parse_json

FORMAT_VERSION = 1


class Report:
    """One check of one kernel, over all its sizes. `str(report)` is what the command line prints."""

    def __init__(self, message: report_pb2.Report) -> None:
        self.message = message

    @property
    def verdict(self) -> str:
        """`proved`, `safe`, `passed`, `failed`, `unknown`, `unsupported` or `skipped`: the worst of any case."""
        return self.message.verdict

    @property
    def ok(self) -> bool:
        """Whether a test passes, once `known_findings`, `allow_unknown` and `skip` are applied."""
        return self.message.ok

    @property
    def reason(self) -> str:
        """Why the verdict is `unknown`, `unsupported` or `skipped`."""
        return self.message.reason

    @property
    def findings(self) -> list[Finding]:
        """From every case. Those that `known_findings` excuses come last, and have an `excuse`."""
        return list(self.message.findings)

    @property
    def warnings(self) -> list[Finding]:
        return list(self.message.warnings)

    @property
    def cases(self) -> list[report_pb2.CaseResult]:
        return list(self.message.cases)

    def to_json(self) -> str:
        return json.dumps(as_json(self.message), indent=2)

    def to_html(self) -> str:
        """One page that needs no other file."""
        return pages.render(self.message)

    def assert_ok(self) -> None:
        """For unittest and absltest: raises AssertionError with the report's text, unless it is `ok`."""
        if not self.ok:
            raise AssertionError(str(self))

    @staticmethod
    def from_json(source: str, place: str = "report") -> "Report":
        message = parse_json(source, report_pb2.Report(), FORMAT_VERSION, place)
        if not message.format_version or message.verdict not in list(Verdict):
            raise InputError("not a report: it lacks a `format_version` or a `verdict`", place)
        return Report(message)

    def __bool__(self) -> bool:
        """So that `assert kernvet.fuzz(kernel)` cannot pass by mistake."""
        return self.ok

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Report) and self.message == other.message

    def __str__(self) -> str:
        return text.render(self.message)

    def __repr__(self) -> str:
        return f"<Report {text.title(self.message)}: {self.verdict}, {len(self.findings)} findings>"


def as_json(message: Message) -> dict[str, Any]:
    """Protobuf's own JSON, but with empty fields present and 64-bit integers as numbers, as scripts expect."""
    fields = json_format.MessageToDict(message, preserving_proto_field_name=True)
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        if isinstance(value, Message):
            if field.name in fields:
                fields[field.name] = as_json(value)
        elif isinstance(value, int | str):
            fields[field.name] = value
        elif isinstance(value, float):
            if not field.has_presence:
                fields.setdefault(field.name, value)
        elif not hasattr(value, "items"):
            fields[field.name] = [as_json(item) if isinstance(item, Message) else item for item in value]
    return {field.name: fields[field.name] for field in message.DESCRIPTOR.fields if field.name in fields}
