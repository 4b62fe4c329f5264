"""A Hugging Face encoder's own vector for each text, as sentence-transformers computes it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from textnets.errors import UserError
from textnets.models.huggingface.network import Pretrained
from textnets.models.huggingface.running import Window, padded_batches
from textnets.models.huggingface.sentence_head import SentenceHead


@dataclass(frozen=True)
class SentenceVectors:
    network: Pretrained
    head: SentenceHead

    def _tokens(self, texts: Sequence[str], extra: int = 0) -> list[list[int]]:
        """With the prompt and the model's own tokens, cut to its length and `extra`."""
        head, network = self.head, self.network
        prompted = [head.prompt + text for text in texts]
        return network.tokenizer(
            [text.lower() for text in prompted] if head.lower_case else prompted,
            truncation=True,
            max_length=self._length + extra,
            split_special_tokens=True,
            return_attention_mask=False,
            return_token_type_ids=False,
        )["input_ids"]

    @property
    def _length(self) -> int:
        network = self.network
        wanted = self.head.max_tokens or network.tokenizer.model_max_length
        return min(wanted, network.positions)

    def is_cut(self, text: str) -> bool:
        return len(self._tokens([text], extra=1)[0]) > self._length

    def _unpooled_tokens(self) -> int:
        if self.head.pools_prompt or not self.head.prompt:
            return 0
        prompt = self._tokens([""])[0]
        return len(prompt) - (prompt[-1] in self.network.tokenizer.all_special_ids)

    @torch.no_grad()
    def embed(self, texts: Sequence[str]) -> np.ndarray:
        if reason := self.head.unsupported:
            raise UserError(
                f"This model's own vector cannot be computed: {reason}. Choose another model, "
                "such as hf:sentence-transformers/all-MiniLM-L6-v2, or give `embed` a --site."
            )
        rows = [Window(at, 0, tokens) for at, tokens in enumerate(self._tokens(texts or [""]))]
        order, parts, skipped = [], [], self._unpooled_tokens()
        for batch in padded_batches(rows, self.network.device):
            outputs = self.network.transformer.base_model(batch.ids, attention_mask=batch.mask)
            pooled = batch.mask.float()
            pooled[:, :skipped] = 0
            parts.append(self.head(outputs.last_hidden_state.float(), pooled))
            order += [row.text for row in batch.windows]
        return torch.cat(parts).numpy()[np.argsort(order)][: len(texts)]
