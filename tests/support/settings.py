"""Log and trace settings through Triton's client, in one form for both protocols."""

from support.client import PROTOCOLS


def plain(reply):
    if isinstance(reply, dict):
        return reply
    settings = {}
    for name, setting in reply.settings.items():
        ((_, value),) = setting.ListFields()
        is_one_text = not isinstance(value, bool | int | str) and name != "trace_level"
        settings[name] = ",".join(value) if is_one_text else list(value) if name == "trace_level" else value
    return settings


def log_settings(server, protocol="http", **changes):
    with PROTOCOLS[protocol].InferenceServerClient(getattr(server, protocol)) as client:
        return plain(client.update_log_settings(changes) if changes else client.get_log_settings())


def trace_settings(server, protocol="http", model="", **changes):
    with PROTOCOLS[protocol].InferenceServerClient(getattr(server, protocol)) as client:
        return plain(
            client.update_trace_settings(model, changes) if changes else client.get_trace_settings(model)
        )
