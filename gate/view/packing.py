"""Records as the index stores them: deflated against the words that they all have in common."""

import zlib
from typing import Any

from gate.messages.jsontext import read_trusted

Json = dict[str, Any]

_COMMON = (
    b'"findings":[{"monitor":"","code":"","blocks":true,"detail":"conversation":[{"content":"role":"assistant"'
    b'"tool_calls":[{"kind":"effect""status":"confirmed","reported_by":"executor"}"evidence":[{"source":"'
    b'"stance":"supports"}]"ending":"answer","probability":{"proposal_id":"","agent":"","decision_id":"-1",'
    b'"round":0,"route":"answer","operation":"release","reason":"low_risk","p_correct":0.9,"digest":"sha256:",'
    b'"expires_at":null,"proposal":{"action":{"amount":,"arguments":{"idempotency_key":"","name":"","resource":'
    b'""},"agent":"","confidence":0.9,"deadline":,"family":"","id":"","metadata":{"gate.guarded":true},"model":'
    b'"","subject":"","text":"","thread":""},"format":1}{"kind":"decision","format":1,"time":1,"policy":'
    b'{"digest":"sha256:","revision":0},"proposal_id":"","agent":"","decision_id":"-1","model":null,"family":'
    b'"default","round":0,"trigger":"proposals","digest":"sha256:","level":"low","floor":"low","claims":[{"id":'
    b'"action","kind":"action"{"id":"text","kind":"fact","level":"low","stake":1.0,"doubt":"uncertain",'
    b'"signals":{"confidence":0.9},"p":0.9,"sd":}],"permitted":["answer","declined","human","retrieve",'
    b'"verify"],"barred":{},"losses":{"answer":0.0,"declined":1.0,"human":2.0,"retrieve":0.,"verify":0.},'
    b'"terms":{"answer":{"operation":"release","claims":[]},"declined":{"operation":"abstain","claims":[],'
    b'"cost":1.0},"human":{"operation":"review","claims":[],"cost":2.0,"error":0.01,"seconds":10.0,'
    b'"in_flight":0,"capacity":10000},"retrieve":{"operation":"search","claims":["text"],"cost":0.2,'
    b'"listed_cost":0.2,"fix":0.5,"spoil":0.010000000000000009,"seconds":30.0,"in_flight":0,"further_cost":0.0,'
    b'"branches":[[1.0,0.0]],"fallback":1.0},"verify":{"operation":"solve","claims":["action"],"cost":0.5,'
    b'"fallback":1.0}},"path":"fast","route":"answer","operation":"release","reason":"low_risk","p_correct":0.9,'
    b'"audit_probability":0.0,"audited":false,"spent":0.0,"authority":{"verdict":"allow","reason":"granted",'
    b'"rules":[""],"approvals":1},"action":"","thread":"","subject":"sha256:","deadline":1'
)
"""Part of the stored format: with one byte changed, no stored record can be read."""
_WINDOW, _MEMORY = -14, 5  # no header, and little to set up for each record


def pack(record: bytes) -> bytes:
    packer = zlib.compressobj(wbits=_WINDOW, memLevel=_MEMORY, zdict=_COMMON)
    return packer.compress(record) + packer.flush()


def unpack(value: bytes) -> bytes:
    return zlib.decompressobj(_WINDOW, _COMMON).decompress(value)


def read(value: bytes) -> Json:
    fields: Json = read_trusted(unpack(value))
    return fields
