# Actor 1 moves one lane to its left, over 2 s. `hgs actors` lists a street's actors.
- actor: 1
  lateral: -3.2
  lateral_at: 0.2
  lateral_seconds: 2
