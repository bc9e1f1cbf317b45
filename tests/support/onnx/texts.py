"""Models in ONNX's text form that several tests read."""

SQUEEZE_IF_ONE = """
    one = Constant<value_ints=[1]>()
    size = Shape<start=1, end=2>(x)
    c = Equal(size, one)
    s = If<then_branch = t () => (a) { a = Squeeze(x, one) }, else_branch = e () => (b) { b = Identity(x) }>(c)
"""
FUNCTIONS = """
<domain: "local", opset_import: ["": 17]>
leak <alpha> (x, low) => (y, unused) { t = LeakyRelu<alpha: float = @alpha>(x) y = Clip(t, low) unused = Neg(x) }
<domain: "local", opset_import: ["": 17, "local": 1]>
twice <slope: float = 0.5> (x) => (y) { t, u = local.leak<alpha: float = @slope>(x) y, v = local.leak(t) }
"""

FULLY_CONVOLUTIONAL = """
g (float[n, 3, height, width] x) => (y)
  <float[4] scales = {1, 1, 2, 2}, int64[2] start = {0, 0}, int64[2] hw = {2, 3}> {
    c = Conv<pads=[1,1,1,1]>(x, w1)
    b = BatchNormalization(c, p, p, p, p)
    r = Relu(b)
    down = MaxPool<kernel_shape=[2,2], strides=[2,2], ceil_mode=1>(r)
    deep = Conv<auto_pad="SAME_UPPER", group=4>(down, w2)
    up = Resize<mode="linear">(deep, , scales)
    size = Shape<start=2>(x)
    cropped = Slice(up, start, size, hw)
    both = Concat<axis=1>(r, cropped)
    y = ConvTranspose<strides=[2,2]>(both, w3)
}"""
