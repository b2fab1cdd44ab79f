"""A log's tracks."""

from collections.abc import Iterator

import numpy as np

from hgs_nerfstudio.geometry.box import Box
from hgs_nerfstudio.scene.layouts.arrow_log.tables import Log, Stream, pose_of
from hgs_nerfstudio.scene.tracklets import Label, Tracklet, tracklets_of

BOXES = "box_detections_se3.arrow"
# A log holds each class as a number, and names the list in py123d that it counts in.
CLASSES = {
    "Default": (
        "ego vehicle train two_wheeler person animal traffic_sign traffic_cone traffic_light barrier "
        "generic_object other"
    ),
    "AV2Sensor": (
        "animal articulated_bus bicycle bicyclist bollard box_truck bus construction_barrel construction_cone dog "
        "large_vehicle message_board_trailer mobile_pedestrian_crossing_sign motorcycle motorcyclist "
        "official_signaler pedestrian railed_vehicle regular_vehicle school_bus sign stop_sign stroller "
        "traffic_light_trailer truck truck_cab vehicular_trailer wheelchair wheeled_device wheeled_rider"
    ),
    "KITTI360": (
        "bicycle box bus car caravan lamp motorcycle person pole rider smallpole stop traffic_light traffic_sign "
        "trailer train trash_bin truck vending_machine"
    ),
    "NuPlan": ("vehicle bicycle pedestrian traffic_cone barrier czone_sign generic_object"),
    "NuScenes": (
        "vehicle_car vehicle_truck vehicle_bus_bendy vehicle_bus_rigid vehicle_construction "
        "vehicle_emergency_ambulance vehicle_emergency_police vehicle_trailer vehicle_bicycle vehicle_motorcycle "
        "human_pedestrian_adult human_pedestrian_child human_pedestrian_construction_worker "
        "human_pedestrian_personal_mobility human_pedestrian_police_officer human_pedestrian_stroller "
        "human_pedestrian_wheelchair movable_object_trafficcone movable_object_barrier "
        "movable_object_pushable_pullable movable_object_debris static_object_bicycle_rack animal"
    ),
    "Pandaset": (
        "animals_bird animals_other bicycle bus car cones construction_signs emergency_vehicle medium_sized_truck "
        "motorcycle motorized_scooter other_vehicle_construction_vehicle other_vehicle_pedicab "
        "other_vehicle_uncommon pedestrian pedestrian_with_object personal_mobility_device pickup_truck pylons "
        "road_barriers rolling_containers semi_truck signs temporary_construction_barriers towed_object train "
        "tram_subway"
    ),
    "WODPerception": ("type_unknown type_vehicle type_pedestrian type_sign type_cyclist"),
}


def _labels(stream: Stream) -> Iterator[Label]:
    family = stream.description["box_detection_label_class"].rpartition(".")[2].removesuffix("BoxDetectionLabel")
    kinds = dict(enumerate(CLASSES.get(family, "").split()))
    columns = (stream.column(name).to_pylist() for name in ("track_token", "label", "bounding_box_se3"))
    for time, *instant in zip(stream.times().tolist(), *columns, strict=True):
        for token, number, values in zip(*instant, strict=True):
            box = Box(pose_of(values), np.array(values[7:]))
            yield Label(token, kinds.get(number, f"{family} {number}"), time, box)


def read_tracks(log: Log) -> list[Tracklet]:
    if not (log.root / BOXES).is_file():
        return []
    stream = Stream(log.root / BOXES)
    with stream.reading():
        return tracklets_of(_labels(stream))
