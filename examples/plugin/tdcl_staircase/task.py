from dataclasses import dataclass

import tdcl


@tdcl.register_task("parity")
class Parity(tdcl.Task):
    """Synthetic: is this number even or odd?"""

    synthetic = True
    defaults = {"model": "google/bert_uncased_L-2_H-128_A-2", "lr": 5e-4, "epochs": 3}

    @dataclass(frozen=True)
    class Config:
        largest: int = tdcl.option(1000, "the numbers stay below this", at_least=30)

    def load(self, options: tdcl.DataOptions) -> tdcl.Splits:
        def split(*remainders: int) -> tdcl.Examples:
            numbers = [n for n in range(self.config.largest) if n % 7 in remainders]
            texts = [" ".join(str(n)) for n in numbers]
            return tdcl.Examples(texts=texts, labels=[n % 2 for n in numbers], label_names=["even", "odd"])

        return tdcl.Splits(train=split(0, 1, 2, 3, 4), dev=split(5), test={"test": split(6)})
