"""From a video or a folder of frames to a posed, metric and masked scene."""
