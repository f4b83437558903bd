"""Checkpoints that TabICL's package loads, tiny and untrained."""

from foldstack.learners.tabicl import CHECKPOINT

SIZES = {"embed_dim": 8, "col_num_inds": 4, "row_num_cls": 2, "num_quantiles": 19}
SIZES |= {f"{part}_{size}": 1 for part in ("col", "row", "icl") for size in ("nhead", "num_blocks")}


def write_checkpoints(folder, seed=0, kinds=("classifier", "regressor")):
    import torch
    from tabicl._model.tabicl import TabICL

    torch.manual_seed(seed)
    folder.mkdir(exist_ok=True)
    for kind in kinds:
        config = SIZES | {"max_classes": 10 if kind == "classifier" else 0}
        # The package starts some weights at 0, which would make every prediction the same.
        weights = {
            name: values + 0.2 * torch.randn_like(values)
            for name, values in TabICL(**config).state_dict().items()
        }
        torch.save({"config": config, "state_dict": weights}, folder / CHECKPOINT.format(kind))
    return folder
