"""Configs of ensembles."""

from support.built_in import tensor


def step(model, inputs, outputs, version=-1):
    """Each map goes from the model's names to the ensemble's. A lone name is that of IN0, or of OUT0."""

    def entries(field, names, own):
        pairs = {own: names} if isinstance(names, str) else names
        return " ".join(f'{field} {{ key: "{key}" value: "{value}" }}' for key, value in pairs.items())

    maps = f"{entries('input_map', inputs, 'IN0')} {entries('output_map', outputs, 'OUT0')}"
    return f'step {{ model_name: "{model}" model_version: {version} {maps} }}'


def ensemble(*steps, inputs=("IN0",), outputs=("OUT0",), more="", limit=0):
    """An input or output is its whole config, or the name of an INT32 vector."""
    tensors = [
        name if " " in name else tensor(kind, name)
        for kind, names in (("input", inputs), ("output", outputs))
        for name in names
    ]
    scheduling = [*steps, f"max_inflight_requests: {limit}"] if limit else steps
    return "\n".join(['platform: "ensemble"', *tensors, "ensemble_scheduling {", *scheduling, "}", more])


def chain(*models, **options):
    """Takes IN0 through each model in turn to OUT0."""
    names = ["IN0", *(f"after_{index}" for index in range(1, len(models))), "OUT0"]
    return ensemble(*map(step, models, names, names[1:]), **options)
