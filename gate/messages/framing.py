"""What the serializers of schema registries put before a message. The gate needs no schema to read JSON."""

import zlib

from gate.messages import limits

_HEADER_BYTES = {
    b"\0": (5, 9),  # Confluent's id of four bytes, or Apicurio's of eight
    b"\1": (17,),  # Confluent's GUID
    b"\3": (18,),  # AWS Glue's kind of compression, and its UUID
}
_GLUE_WITH_ZLIB = b"\3\5"
_OBJECT_STARTS = (b'{"', b"{ ", b"{\n", b"{\r", b"{\t", b"\xef\xbb\xbf{")


def header_for(schema_id: int) -> bytes:
    return b"\0" + schema_id.to_bytes(4)


def without_header(value: bytes) -> bytes:
    """Undoes `header_for`. Each record is judged alone, as a topic may hold both kinds."""
    return value[5:] if value[:1] == b"\0" else value


def is_framed(value: bytes) -> bool:
    return value[:1] in _HEADER_BYTES


def unframed(value: bytes) -> bytes:
    """Without a registry's header, if it has one. Raises `ValueError`."""
    if (sizes := _HEADER_BYTES.get(value[:1])) is None:
        return value
    rest = value[next((it for it in sizes if value.startswith(_OBJECT_STARTS, it)), sizes[0]) :]
    return _inflated(rest) if value.startswith(_GLUE_WITH_ZLIB) else rest


def _inflated(data: bytes) -> bytes:
    stream = zlib.decompressobj()
    try:
        value = stream.decompress(data, limits.MESSAGE_BYTES + 1)
    except zlib.error as error:
        raise ValueError(error) from None
    if len(value) > limits.MESSAGE_BYTES:
        raise ValueError(f"unpacked, it is above the limit of {limits.MESSAGE_BYTES:,} bytes")
    if not stream.eof or stream.unused_data:
        raise ValueError("its compressed data is cut short, or has bytes after it")
    return value
