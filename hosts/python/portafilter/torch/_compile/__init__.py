"""Runs the convolutional parts of a captured PyTorch graph as Portafilter's nets.

`backend` gets the graph from Dynamo. `chains` finds the operators to take, with
`lowering`'s table. `partition` joins them into regions and rewrites the graph.
`region` is the operator that then stands for each, and `sessions` runs its net.
A graph that needs gradients goes to `training` instead.
"""
