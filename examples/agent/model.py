"""flan-t5-small on one CPU thread: short answers, with the model's own log-probabilities and samples."""

import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

NAME = "google/flan-t5-small"
BATCH = 32
MOST_TOKENS = 6


class Model:
    def __init__(self, seed):
        torch.set_num_threads(1)
        torch.manual_seed(seed)
        self.tokenizer = AutoTokenizer.from_pretrained(NAME)
        self.network = AutoModelForSeq2SeqLM.from_pretrained(NAME).eval()

    def answer(self, prompts, samples=0):
        """For each prompt, the fields of a proposal or a result."""
        batches = (prompts[at : at + BATCH] for at in range(0, len(prompts), BATCH))
        return [answer for batch in batches for answer in self._answer(batch, samples)]

    @torch.inference_mode()
    def _answer(self, prompts, samples):
        inputs = {**self.tokenizer(prompts, return_tensors="pt", padding=True), "max_new_tokens": MOST_TOKENS}
        best = self.network.generate(**inputs, output_scores=True, return_dict_in_generate=True)
        logprobs = self.network.compute_transition_scores(best.sequences, best.scores, normalize_logits=True)
        answers = [
            {"text": text or "unknown", "logprobs": row[tokens[1:] != self.tokenizer.pad_token_id].tolist()}
            for text, row, tokens in zip(self._texts(best.sequences), logprobs, best.sequences, strict=True)
        ]
        if samples:
            drawn = self._texts(self.network.generate(**inputs, do_sample=True, num_return_sequences=samples))
            for at, answer in enumerate(answers):
                answer["samples"] = drawn[at * samples : (at + 1) * samples]
        return answers

    def _texts(self, sequences):
        return [text.strip() for text in self.tokenizer.batch_decode(sequences, skip_special_tokens=True)]
