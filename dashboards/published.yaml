# Table 1 of Yao, Pan, Li and Mei, "Incorporating Copying Mechanism in Image Captioning for Learning
# Novel Objects", CVPR 2017. These are the paper's figures, not novelcap's.
# The paper does not say which METEOR it reports; the mean over the objects' positives is the likelier.
heldout-coco:
  metrics: [f1/bottle, f1/bus, f1/couch, f1/microwave, f1/pizza, f1/racket, f1/suitcase, f1/zebra, f1_average, meteor_novel]
  rows:
    LRCN: [0, 0, 0, 0, 0, 0, 0, 0, 0, 19.33]
    DCC: [4.63, 29.79, 45.87, 28.09, 64.59, 52.24, 13.16, 79.88, 39.78, 21]
    NOC (one-hot): [16.52, 68.63, 42.57, 32.16, 67.07, 61.22, 31.18, 88.39, 50.97, 20.7]
    NOC (one-hot+GloVe): [14.93, 68.96, 43.82, 37.89, 66.53, 65.87, 28.13, 88.66, 51.85, 20.7]
    LSTM-C (one-hot): [29.07, 64.38, 26.01, 26.04, 75.57, 66.54, 55.54, 92.03, 54.40, 22]
    LSTM-C (one-hot+GloVe): [29.68, 74.42, 38.77, 27.81, 68.17, 70.27, 44.76, 91.4, 55.66, 23]
