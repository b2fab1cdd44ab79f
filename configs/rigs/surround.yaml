# A front camera, four fisheyes for parking, and a lidar on the roof.
cameras:
  front: {size: [480, 270], fov: 70, k1: -0.1}
  nose: {size: [320, 256], lens: fisheye, fov: 190, mount: {forward: 2, height: -0.8, pitch: -15}}
  left: {size: [320, 256], lens: fisheye, fov: 190, mount: {lateral: -1, height: -0.5, yaw: -90, pitch: -30}}
  right: {size: [320, 256], lens: fisheye, fov: 190, mount: {lateral: 1, height: -0.5, yaw: 90, pitch: -30}}
  tail: {size: [320, 256], lens: fisheye, fov: 190, mount: {forward: -2.4, height: -0.6, yaw: 180, pitch: -25}}
lidars:
  roof: {beams: 32, lowest: -30, highest: 10, columns: 1024, mount: {height: 0.3, forward: -0.5}}
