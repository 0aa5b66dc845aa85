# Fails over in under 1 ms instead of about 11. Add your `paths`, and use this file at both ends.
#
# It suits a lossless fabric and workers that poll. If a path stalls for longer than detect_floor,
# as it may after one lost packet, traffic moves to a standby until the hold-down has passed.
detect_floor: 300us

# An idle connection notices a dead path sooner too.
heartbeat: 100ms
