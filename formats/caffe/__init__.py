"""Caffe's two files: the prototxt that describes a net, and the caffemodel that holds its weights."""

from irc.formats.caffe.caffemodel import decode_blob, read_caffemodel
from irc.formats.caffe.prototxt import UnknownFields, read_prototxt
from irc.formats.caffe.schema import LayerParameter, NetParameter

__all__ = ["LayerParameter", "NetParameter", "UnknownFields", "decode_blob", "read_caffemodel", "read_prototxt"]
