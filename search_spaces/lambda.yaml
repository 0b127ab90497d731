# The paper's Figure 4: LSTM-C trained anew at each lambda.
format: 1
model.lambda: {linear: [0, 1], step: 0.1}
