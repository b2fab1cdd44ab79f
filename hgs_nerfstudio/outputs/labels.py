"""Labels and trajectories as JSON, in the dataset's frame."""

import json
from collections.abc import Mapping, Sequence

from hgs_nerfstudio.geometry.world import Similarity
from hgs_nerfstudio.traffic.actor import Actor
from hgs_nerfstudio.traffic.labels import Label


def _as_json(content: object) -> str:
    return json.dumps(content, default=lambda values: values.tolist())


def describe_labels(labels: Sequence[Label], time: float | None) -> str:
    def fields(label: Label) -> dict:
        return {name: value for name, value in label._asdict().items() if name != "box"} | label.box._asdict()

    return _as_json({"time": time, "actors": list(map(fields, labels))})


def describe_trajectories(files: Mapping[Actor, str], to_dataset: Similarity) -> str:
    """`files` names the PLY of each actor, which is in the street's frame."""

    def fields(actor: Actor) -> dict:
        names = {"number": actor.number, "kind": actor.kind, "track": actor.track, "file": files[actor]}
        return names | {"size": actor.size * to_dataset.scale} | actor.trajectory.transformed(to_dataset)._asdict()

    return _as_json({"actors": list(map(fields, files))})
