"""The network between one worker and the brokers: a TCP proxy on loopback for each, which can be cut."""

import asyncio
from contextlib import suppress


class Network:
    """A cut holds bytes back and closes nothing. After it they arrive late, as TCP would resend them."""

    def __init__(self):
        self.ports = {}
        """By a broker's port, that of its proxy."""
        self.held = 0
        """How often something was held back."""
        self._flowing, self._servers, self._writers, self._links = {}, [], set(), set()

    async def open(self, broker_ports):
        for port in broker_ports:
            for way in ("requests", "replies"):
                self._flowing[port, way] = asyncio.Event()
            server = await asyncio.start_server(
                lambda *ends, port=port: self._link(port, *ends), "127.0.0.1", 0
            )
            self._servers.append(server)
            self.ports[port] = server.sockets[0].getsockname()[1]
        await self.mend()
        return self

    async def cut(self, ways=("requests", "replies"), ports=None):
        for (port, way), flowing in self._flowing.items():
            if way in ways and port in (ports or self.ports):
                flowing.clear()

    async def mend(self):
        for flowing in self._flowing.values():
            flowing.set()

    async def reset(self):
        """Every connection breaks, and what was held back is lost."""
        for writer in self._writers:
            writer.transport.abort()
        await self.mend()

    async def close(self):
        for server in self._servers:
            server.close()
        await self.reset()
        await asyncio.gather(*self._links)

    async def _link(self, port, from_worker, to_worker):
        self._links.add(asyncio.current_task())
        writers = {to_worker}
        try:
            with suppress(OSError):  # the broker is down
                from_broker, to_broker = await asyncio.open_connection("127.0.0.1", port)
                writers.add(to_broker)
                self._writers |= writers
                await asyncio.gather(
                    self._carry(from_worker, to_broker, self._flowing[port, "requests"]),
                    self._carry(from_broker, to_worker, self._flowing[port, "replies"]),
                )
        finally:
            to_worker.close()
            self._writers -= writers
            self._links.discard(asyncio.current_task())

    async def _carry(self, reader, writer, flowing):
        with suppress(OSError):
            while data := await reader.read(2**18):
                self.held += not flowing.is_set()
                await flowing.wait()
                if writer.is_closing():
                    break
                writer.write(data)
                await writer.drain()
        await flowing.wait()
        writer.close()
