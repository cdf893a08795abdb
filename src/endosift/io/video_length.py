"""Whether a video file is as long as its container says. FFmpeg just stops where a file ends."""

from pathlib import Path
from typing import BinaryIO

_MOST_BOXES = 100_000
_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")


def is_cut_off(path: Path, demuxer: str) -> bool:
    """Whether the file ends before its container does; False where the container does not say."""
    size = path.stat().st_size
    with path.open("rb") as file:
        match demuxer.split(",")[0]:
            case "avi":
                return _riff_end(file, size) > size
            case "mov":
                return _boxes_end(file, size) > size
            case "matroska":
                return _segment_end(file) > size
            case "asf":
                _, _, properties = file.read(4096).partition(_ASF_FILE_PROPERTIES)
                return int.from_bytes(properties[24:32], "little") > size
            case "mpegts":
                return all(size % packet for packet in (188, 192, 204))
    return False


def _riff_end(file: BinaryIO, size: int) -> int:
    end = 0
    while end < size and (header := file.read(8)).startswith(b"RIFF"):
        length = int.from_bytes(header[4:], "little")
        if length == 0xFFFFFFFF:  # written to a pipe
            return size
        end = file.seek(end + 8 + length)
    return end


def _boxes_end(file: BinaryIO, size: int) -> int:
    end = 0
    for _ in range(_MOST_BOXES):
        header = file.read(16)
        length = int.from_bytes(header[:4])
        if length == 1:
            length = int.from_bytes(header[8:])
        if length < 8 or not header[4:8].isalnum():
            break
        end += length
        file.seek(min(end, size))
    return end


def _segment_end(file: BinaryIO) -> int:
    """Skip Matroska's two top elements: the header, then the segment that holds all else."""
    end = 0
    for _ in range(2):
        file.seek(end + 4)
        field = file.read(8).ljust(8, b"\0")
        width = min(8, 9 - field[0].bit_length())
        unknown = (1 << 7 * width) - 1
        length = int.from_bytes(field[:width]) & unknown
        if length == unknown:
            return 0
        end += 4 + width + length
    return end
