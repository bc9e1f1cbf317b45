"""Post-training quantisation: from a float module and samples to the canonical form of `transforms.quantized`.

`samples` reads the data, and `runner` runs the module on it. `calibrator` takes these steps in turn:

    selection      which nodes run on integers, sparing the `hazards`
    equalization   evens out the channels of each tensor, and makes up for it in the weights
    histograms     observes each tensor's values
    ranges         gives each tensor the grid that costs least
    fitting        rounds each layer's weights, given the errors of the layers before it
    insertion      writes the pairs of `quantize` and `dequantize`
    fidelity       measures the result, and what each layer costs

`search` repeats them to find the layers that must stay in float.
"""
