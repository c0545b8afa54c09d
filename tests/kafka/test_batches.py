"""Batches that a broker may serve and aiokafka's consumer cannot read."""

import struct

import pytest
from aiokafka import TopicPartition
from aiokafka.errors import CorruptRecordException
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from aiokafka.record.util import calc_crc32c

from gate.kafka.internals import committed_records

LOG = TopicPartition("proposals", 0)
CRC_AT, ATTRIBUTES_AT, CONTROL_BIT = 17, 21, 0x20


def batch(offset, *headers_of_records, is_control=False, replace=(b"", b"")):
    builder = DefaultRecordBatchBuilder(2, 0, is_control, 1, 0, 0, 2**20)
    for number, headers in enumerate(headers_of_records):
        builder.append(number, 1, None, b"value", headers)
    data = bytearray(bytes(builder.build()).replace(*replace))
    struct.pack_into(">q", data, 0, offset)
    if is_control:
        data[ATTRIBUTES_AT + 1] |= CONTROL_BIT
    struct.pack_into(">I", data, CRC_AT, calc_crc32c(bytes(data[ATTRIBUTES_AT:])))
    return bytes(data)


def test_an_empty_control_batch_is_passed_over():
    records, position = committed_records(LOG, batch(0, is_control=True) + batch(1, []), [], 0)
    assert ([record.offset for record in records], position) == ([1], 2)


def test_a_header_name_that_is_not_utf_8_costs_no_record():
    data = batch(5, [], [("odd", b"kept")], [("fine", None)], replace=(b"odd", b"o\xffd"))
    records, position = committed_records(LOG, data, [], 5)
    assert [tuple(record.headers) for record in records] == [(), (("o\ufffdd", b"kept"),), (("fine", None),)]
    assert [record.value for record in records] == [b"value"] * 3 and position == 8


def test_a_batch_with_a_wrong_checksum_is_never_read():
    with pytest.raises(CorruptRecordException):
        committed_records(LOG, batch(0, []).replace(b"value", b"valve"), [], 0)
