"""`campaign.json`, from which a campaign resumes."""

from pathlib import Path

from google.protobuf import json_format

from kernvet.frontends.jax import worker as jax_worker
from kernvet.spec.proto.fuzzing_pb2 import Campaign
from kernvet.spec.settings import Settings
from kernvet.support.errors import InputError
from kernvet.support.files import write_atomically
from kernvet.support.stored import parse_json
from kernvet.support.text import read_source, shown

_FORMAT_VERSION = 1
_FILE = "campaign.json"


def start(settings: Settings, shard: int, shards: int, strict: bool, resume: bool) -> Campaign:
    """Resuming where nothing was saved starts afresh, so that one command serves for every run."""
    identity = (
        f"seed {settings.seed}, shard {shard}/{shards}, jaxlib {jax_worker.jaxlib_version()}" + ", strict" * strict
    )
    identity += f", on the {settings.executor}" * (settings.executor != "x86")
    if resume and settings.out is None:
        raise InputError("there is no folder to resume from", "resume", "Give `out` too.")
    if not resume or settings.out is None or not (path := settings.out / _FILE).exists():
        return Campaign(format_version=_FORMAT_VERSION, identity=identity)
    saved = parse_json(read_source(path), Campaign(), _FORMAT_VERSION, shown(path))
    if saved.identity != identity:
        message = f"the saved campaign has {saved.identity or 'no settings'}, but this one has {identity}"
        raise InputError(message, shown(path), "Give the same settings, or another folder.")
    return saved


def save(campaign: Campaign, out: Path | None) -> None:
    if out is not None:
        write_atomically(
            out / _FILE, json_format.MessageToJson(campaign, preserving_proto_field_name=True, indent=None)
        )
