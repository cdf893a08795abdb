"""A seeded mutation fuzzer: a loader must give a result or an InputError, and do so promptly.

    outcomes = fuzz(model_file, load_and_use_model, n_cases(200), seed=0)

Zips are mostly changed from the inside (JSON values, arrays, XML), where their checksums would
otherwise stop every case at the door.
"""

import faulthandler
import io
import json
import os
import random
import re
import sys
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np

from endosift.errors import InputError

SECONDS_PER_CASE = 60
NUMBERS = [0, 1, -1, 2, 3, 127, 255, 256, 65535, 2**31 - 1, -(2**31), 2**32 - 1, 2**63 - 1, 10**30]
JSON_VALUES = [*NUMBERS, None, True, "", "x", [], {}, [[]], 0.5, -0.5, 1e308, 1e-308]
TOKENS = [*(bytes([byte]) for byte in b'\0\r\n\t",;=/\\.-<>'), b"\xff\xfe", b"\xef\xbb\xbf", b"../"]
TOKENS += [b"nan", b"inf", b"1e999", "\N{SUPERSCRIPT TWO}".encode(), b"A" * 300, b"9" * 5000]


def n_cases(default):
    """The size of a run: ENDOSIFT_FUZZ_CASES, or a quick default."""
    return int(os.environ.get("ENDOSIFT_FUZZ_CASES", default))


def fuzz(seed_file, loader, n_cases, seed=0):
    """Call `loader` on mutated copies of `seed_file`, and count those "loaded" and "refused".

    The copies lie beside the original, so that relative paths hold. Any other exception fails,
    and a hang ends the process; the file that did it is left in place.
    """
    seed_file = Path(seed_file)
    original = seed_file.read_bytes()
    members = _unzip(original) if zipfile.is_zipfile(seed_file) else None
    case_file = seed_file.with_stem("fuzzed")
    outcomes = Counter()
    for case in range(n_cases):
        rng = random.Random(f"{seed}/{case}")
        inside = members and rng.random() < 0.85
        case_file.write_bytes(_mutate_zip(members, rng) if inside else mutate_bytes(original, rng))
        faulthandler.dump_traceback_later(SECONDS_PER_CASE, exit=True, file=sys.__stderr__)
        try:
            loader(case_file)
            outcomes["loaded"] += 1
        except InputError:
            outcomes["refused"] += 1
        except Exception as error:
            raise AssertionError(f"case {case} of seed {seed} crashed: {case_file}") from error
        finally:
            faulthandler.cancel_dump_traceback_later()
    return outcomes


def mutate_bytes(original, rng):
    data = bytearray(original)
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        at = rng.randrange(len(data) + 1)
        span = rng.choice([1, 2, 4, 16, 100])
        match rng.randrange(8):
            case 0:
                data[at : at + 1] = rng.randbytes(1)
            case 1:
                data[at : at + span] = rng.randbytes(span)
            case 2:
                del data[at : at + span]
            case 3:
                del data[at:]
            case 4:
                source = rng.randrange(len(data) + 1)
                data[at:at] = data[source : source + span]
            case 5:
                data[at:at] = rng.choice(TOKENS)
            case 6:
                number = rng.choice(NUMBERS) % 2**32
                data[at : at + 4] = number.to_bytes(4, rng.choice(["big", "little"]))
            case 7:
                if spans := [match.span() for match in re.finditer(rb"\d+", data)]:
                    data[slice(*rng.choice(spans))] = str(rng.choice(NUMBERS)).encode()
    return bytes(data)


def _unzip(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def _mutate_zip(members, rng):
    members = dict(members)
    documents = [name for name in members if name.endswith(".json") or "sheet1" in name]
    name = rng.choice(documents if documents and rng.random() < 0.4 else list(members))
    choice = rng.random()
    if choice < 0.03:
        del members[name]
    elif choice < 0.06:
        members[name] = members[rng.choice(list(members))]
    elif choice < 0.9 and name.endswith(".json"):
        members[name] = json.dumps(_mutate_json(json.loads(members[name]), rng)).encode()
    elif choice < 0.9 and name.endswith(".npy"):
        buffer = io.BytesIO()
        with np.errstate(all="ignore"):
            np.save(buffer, _mutate_array(np.load(io.BytesIO(members[name])), rng))
        members[name] = buffer.getvalue()
    else:
        members[name] = mutate_bytes(members[name], rng)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def _places(value):
    """Yield (parent, key) for every value in a JSON document."""
    if isinstance(value, (dict, list)):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])


def _mutate_json(document, rng):
    parent, key = rng.choice(list(_places(document)))
    value, choice = parent[key], rng.random()
    if choice < 0.15:
        del parent[key]
    elif choice < 0.45 and isinstance(value, (int, float)):
        parent[key] = rng.choice([value + 1, value - 1, -value, value * 2, value * 1000])
    elif choice < 0.45 and isinstance(value, list):
        parent[key] = rng.choice([value[:-1], value + value[:1], value[::-1]])
    else:
        parent[key] = rng.choice(JSON_VALUES)
    return document


def _mutate_array(array, rng):
    if array.size == 0 or array.ndim == 0:
        return np.ones(rng.choice([(), (1,), (2, 2)]), array.dtype)
    axis = rng.randrange(array.ndim)
    match rng.randrange(8):
        case 0:
            return array.take(range(rng.choice([0, 1, array.shape[axis] - 1])), axis)
        case 1:
            return np.concatenate([array, array.take([0], axis)], axis)
        case 2:
            return rng.choice([array.T, array.ravel(), array[None], np.flip(array, axis)])
        case 3:
            return array.astype(rng.choice(["u1", "i4", "i8", "f4", "f8", ">f4", "?", "c8", "S2"]))
    if array.dtype.kind == "f":
        value = rng.choice([np.nan, np.inf, 0, -1, 1e-30, 1e30, -1e30, np.finfo(array.dtype).max])
    else:
        value = rng.choice([*NUMBERS[:-1], *array.shape, int(array.max()) + 1, array.flat[0]])
    where = slice(None) if rng.random() < 0.2 else rng.randrange(array.size)
    array.flat[where] = np.array(value).astype(array.dtype)
    return array
