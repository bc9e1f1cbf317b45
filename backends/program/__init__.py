"""The program level: what a module becomes once its values have places in memory and its ops have kernels.

It knows neither Python nor C. A kernel library gives it a table of emitters, and a printer reads the result.
"""
