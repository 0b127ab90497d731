"""A random causal language model in a folder."""

import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

SIZES = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "bos_token_id": 0, "eos_token_id": 0}


def write_language_model(folder, kind="GPT2", **sizes):
    """Its tokenizer has so few merges that most words are several tokens."""
    pieces = Tokenizer(models.BPE())
    pieces.pre_tokenizer, pieces.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=300, special_tokens=["<end>"], initial_alphabet=alphabet)
    pieces.train_from_iterator([" a red green blue on the wall there is and staring square"], trainer)
    transformers.PreTrainedTokenizerFast(tokenizer_object=pieces, eos_token="<end>").save_pretrained(folder)
    config = getattr(transformers, f"{kind}Config")(vocab_size=300, initializer_range=0.2, **SIZES | sizes)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
