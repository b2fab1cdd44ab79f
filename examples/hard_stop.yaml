# A copy of actor 1 drives ahead in the recorded lane at 10 m/s, and brakes hard after 2 s.
- actor: 1
  copy: true
  waypoints: [[0, 25, 0], [10, 125, 0]]
  stop_at: 2
  braking: 8
