"""ResNet-50 (He et al., 2015) and MobileNetV2 (Sandler et al., 2018) in PyTorch, with seeded weights."""

import torch
from torch import nn

CLASSES = 1000


class Residual(nn.Module):
    def __init__(self, branch, shortcut):
        super().__init__()
        self.branch, self.shortcut = branch, shortcut

    def forward(self, x):
        return self.branch(x) + self.shortcut(x)


def unit(inputs, outputs, window=1, stride=1, groups=1, activation=nn.Identity):
    convolution = nn.Conv2d(inputs, outputs, window, stride, window // 2, groups=groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs, momentum=1.0), activation())


def resnet50():
    layers, width = [unit(3, 64, 7, 2, activation=nn.ReLU), nn.MaxPool2d(3, 2, 1)], 64
    for stage, depth in enumerate((3, 4, 6, 3)):
        for index in range(depth):
            narrow, stride = 64 << stage, 2 if stage and not index else 1
            branch = nn.Sequential(
                unit(width, narrow, activation=nn.ReLU),
                unit(narrow, narrow, 3, stride, activation=nn.ReLU),
                unit(narrow, 4 * narrow),
            )
            layers += [Residual(branch, nn.Identity() if index else unit(width, 4 * narrow, 1, stride)), nn.ReLU()]
            width = 4 * narrow
    return classifier(layers, width)


def mobilenetv2():
    layers, width = [unit(3, 32, 3, 2, activation=nn.ReLU6), unit(32, 32, 3, 1, 32, nn.ReLU6), unit(32, 16)], 16
    widths, depths, strides = (24, 32, 64, 96, 160, 320), (2, 3, 4, 3, 3, 1), (2, 2, 2, 1, 2, 1)
    for outputs, depth, stride in zip(widths, depths, strides, strict=True):
        for index in range(depth):
            wide = 6 * width
            branch = nn.Sequential(
                unit(width, wide, activation=nn.ReLU6),
                unit(wide, wide, 3, 1 if index else stride, wide, nn.ReLU6),
                unit(wide, outputs),
            )
            layers.append(Residual(branch, nn.Identity()) if index else branch)
            width = outputs
    return classifier([*layers, unit(width, 1280, activation=nn.ReLU6)], 1280)


def classifier(layers, width):
    """With its batch norms fitted to noise. Their small gains keep rounding errors from growing, as training would."""
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, CLASSES))
    with torch.no_grad():
        for norm in (module for module in model.modules() if isinstance(module, nn.BatchNorm2d)):
            norm.weight.uniform_(0.2, 0.5), norm.bias.uniform_(0.2, 0.6)
        model(torch.rand(4, 3, 224, 224) * 2 - 1)
    return model.eval()


def export(name, path):
    torch.manual_seed(0)
    model = {"resnet50": resnet50, "mobilenetv2": mobilenetv2}[name]()
    names = {"input_names": ["x"], "output_names": ["logits"]}
    torch.onnx.export(model, (torch.zeros(1, 3, 224, 224),), path, **names, external_data=False, verbose=False)
