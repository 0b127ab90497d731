# Quick mode: one model, trained at model.lambda, is only decoded again at each lambda.
format: 1
decode.lambda: {linear: [0, 1], step: 0.1}
