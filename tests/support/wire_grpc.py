"""KServe messages, and two ways to send them below Triton's client: grpcio, and bare HTTP/2."""

import struct
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, field
from urllib.parse import unquote

import h2.config
import h2.connection
import h2.events
import hyperframe.frame
import numpy as np
import pytest
from tritonclient.grpc import InferResult, service_pb2, service_pb2_grpc
from tritonclient.utils import np_to_triton_dtype

import grpc
from support.wire_http import connect

INFER = "/inference.GRPCInferenceService/ModelInfer"
STREAM_INFER = "/inference.GRPCInferenceService/ModelStreamInfer"
LIVE = "/inference.GRPCInferenceService/ServerLive"
PARAMETER_FIELDS = {bool: "bool_param", int: "int64_param", float: "double_param", str: "string_param"}


def request(model, data=None, id="", parameters=None, **arrays):
    """A ModelInferRequest. `data` is short for an INT32 input IN0."""
    if data is not None:
        arrays["IN0"] = np.asarray(data, np.int32)
    built = service_pb2.ModelInferRequest(model_name=model, id=id)
    for name, array in arrays.items():
        built.inputs.add(name=name, datatype=np_to_triton_dtype(array.dtype), shape=array.shape)
        built.raw_input_contents.append(array.tobytes())
    for name, value in (parameters or {}).items():
        setattr(built.parameters[name], PARAMETER_FIELDS[type(value)], value)
    return built


def output(response):
    """The first output, as an array."""
    return InferResult(response).as_numpy(response.outputs[0].name)


def facts(response):
    """The response's parameters."""
    return {name: getattr(p, p.WhichOneof("parameter_choice")) for name, p in response.parameters.items()}


def open_channel(address, *options):
    # A pool of its own gives each channel its own connection.
    defaults = [("grpc.max_receive_message_length", -1), ("grpc.use_local_subchannel_pool", 1)]
    return grpc.insecure_channel(address, [*defaults, *options])


@contextmanager
def open_stub(address, *options):
    with open_channel(address, *options) as channel:
        yield service_pb2_grpc.GRPCInferenceServiceStub(channel)


def failure(call, *arguments, **options):
    """The status name and message with which `call` fails."""
    with pytest.raises(grpc.RpcError) as caught:
        call(*arguments, **options)
    return caught.value.code().name, caught.value.details()


def framed(message, compressed=False):
    data = message if isinstance(message, bytes) else message.SerializeToString()
    return struct.pack(">?I", compressed, len(data)) + data


@dataclass
class Received:
    """What has come back on one stream."""

    headers: dict = field(default_factory=dict)  # With the trailers.
    data: bytearray = field(default_factory=bytearray)
    ended: bool = False

    @property
    def status(self):
        number = int(self.headers["grpc-status"])
        return next(code.name for code in grpc.StatusCode if code.value[0] == number)

    @property
    def details(self):
        return unquote(self.headers.get("grpc-message", ""))

    def messages(self, kind=service_pb2.ModelInferResponse):
        """Those that have arrived whole."""
        found, at = [], 0
        while at + 5 <= len(self.data):
            end = at + 5 + int.from_bytes(self.data[at + 1 : at + 5], "big")
            if end <= len(self.data):
                found.append(kind.FromString(bytes(self.data[at + 5 : end])))
            at = end
        return found


class Http2:
    """`with Http2(address) as connection`. Nothing leaves until the connection has to wait."""

    def __init__(self, address):
        self.socket = connect(address)
        self.h2 = h2.connection.H2Connection(h2.config.H2Configuration(header_encoding="utf-8"))
        self.streams = defaultdict(Received)
        self.goaways = []
        self.stalled = set()  # Streams whose window is not renewed.
        self._pongs = 0
        self._input = b""
        self.h2.initiate_connection()
        self.h2.increment_flow_control_window(1 << 30)
        self.round_trip()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def open(self, path, headers=None):
        stream = self.h2.get_next_available_stream_id()
        fields = {":method": "POST", ":scheme": "http", ":path": path, ":authority": "localhost"}
        fields |= {"content-type": "application/grpc", "te": "trailers", **(headers or {})}
        self.h2.send_headers(stream, list(fields.items()))
        return stream

    def send_some(self, stream, data):
        """Sends what the window has room for, and returns the rest."""
        data = memoryview(data)
        while size := min(len(data), self.h2.local_flow_control_window(stream), 1 << 14):
            self.h2.send_data(stream, bytes(data[:size]))
            data = data[size:]
        return data

    def send(self, stream, data):
        while data := self.send_some(stream, data):
            self.wait(lambda: self.h2.local_flow_control_window(stream) > 0)

    def start(self, path, data, headers=None):
        """Opens a stream, and sends all that it will carry."""
        stream = self.open(path, headers)
        self.send(stream, data)
        self.h2.end_stream(stream)
        return stream

    def finish(self, stream):
        self.wait(lambda: self.streams[stream].ended)
        return self.streams[stream]

    def call(self, path, data, headers=None):
        return self.finish(self.start(path, data, headers))

    def burst(self, requests):
        """Makes the calls in one write, so that they arrive together, and returns how they ended."""
        return [self.finish(stream) for stream in [self.start(INFER, framed(each)) for each in requests]]

    def round_trip(self):
        """On return, the server has read all that was sent."""
        expected = self._pongs + 1
        self.h2.ping(b"despina!")
        self.wait(lambda: self._pongs >= expected)

    def flush(self):
        self.socket.sendall(self.h2.data_to_send())

    def wait(self, condition):
        while not condition():
            self.flush()
            data = self.socket.recv(1 << 20)
            assert data, "the server closed the connection"
            self._receive(data)

    def _receive(self, data):
        # h2 takes a GOAWAY for the end of the connection, even a graceful one, so it is shown none.
        data, at = self._input + data, 0
        while at + 9 <= len(data):
            frame, size = hyperframe.frame.Frame.parse_frame_header(memoryview(data)[at : at + 9])
            if at + 9 + size > len(data):
                break
            whole = data[at : at + 9 + size]
            at += len(whole)
            if isinstance(frame, hyperframe.frame.GoAwayFrame):
                frame.parse_body(memoryview(whole)[9:])
                self.goaways.append(frame)
            else:
                for event in self.h2.receive_data(whole):
                    self._note(event)
        self._input = data[at:]

    def _note(self, event):
        match event:
            case h2.events.ResponseReceived() | h2.events.TrailersReceived():
                self.streams[event.stream_id].headers.update(event.headers)
            case h2.events.DataReceived():
                self.streams[event.stream_id].data += event.data
                if event.stream_id not in self.stalled:
                    self.h2.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
            case h2.events.StreamEnded() | h2.events.StreamReset():
                self.streams[event.stream_id].ended = True
            case h2.events.PingAckReceived():
                self._pongs += 1
