# On coco-40k-table1's sample, F1 + CIDEr picks lambda 0, where half the captions repeat a phrase. Read the captions too.
format: 1
name: coco-figure4
extends: coco-base.yaml
description: The paper's Figure 4 on held-out MSCOCO, with LSTM-C trained anew at each lambda
sweep: {space: lambda.yaml}
evaluate: {test: all}
