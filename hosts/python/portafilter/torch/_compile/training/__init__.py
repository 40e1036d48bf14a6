"""Compiles a graph that needs gradients.

Before autograd sees the calls, `norms` fuses each norm with its sum and activation, and
`upsampling` respells a nearest one. `joint` then moves the convolutions of both
directions to ours, channels-last, and `pooling` respells a max pool's gradient. Inductor
compiles what lies between, and chooses what to save.
"""
