"""A PyTorch layer that learns a 31x31 kernel for each channel: python learned_kernel.py"""

import torch

import gridwave as gw


class LargeKernel(torch.nn.Module):
    """Conv2d(channels, channels, side, padding="same", groups=channels, bias=False)."""

    def __init__(self, channels: int, side: int = 31) -> None:
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(channels, side, side))

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        return gw.correlate(batch, self.weight, axes=(-2, -1), boundary="constant")


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_default_device("cuda" if torch.cuda.is_available() else "cpu")
    layer, truth = LargeKernel(4), torch.randn(4, 31, 31) / 31
    optimizer = torch.optim.SGD(layer.parameters(), lr=1.5)
    for _ in range(40):
        batch = torch.randn(2, 4, 56, 56)
        wanted = torch.nn.functional.conv2d(batch, truth[:, None], padding="same", groups=4)
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(layer(batch), wanted).backward()
        optimizer.step()
    print(f"relative error {(layer.weight - truth).norm() / truth.norm():.1e}")
