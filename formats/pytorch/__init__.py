"""PyTorch's PT2 archive, as `torch.export.save` writes it."""
