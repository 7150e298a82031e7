"""The whole job from a DataFrame of synthetic sentences, logged to TensorBoard. Arguments: [FOLDER [MODEL]]."""

import sys

import pandas

import tdcl


def main(folder: str = "runs/notebook", model: str = "google/bert_uncased_L-2_H-128_A-2") -> None:
    topics = {"rain": "weather", "snow": "weather", "bread": "food", "soup": "food"}
    frame = pandas.DataFrame(
        [{"text": f"{word} on day {day}", "label": topic} for word, topic in topics.items() for day in range(60)]
    )
    frame.loc[7, "label"] = "food"  # a wrong label, for the scores to find

    run = tdcl.train(frame, scheduler="compvar", model=model, lr=1e-3, save_dir=folder, report_to="tensorboard")

    print(f"student accuracy on synthetic sentences: {run.results['dev_accuracy']:.3f}")
    scores = pandas.DataFrame(dict(run.scores))
    print(scores.nsmallest(3, "confidence")[["id", "label", "confidence", "variability"]])


if __name__ == "__main__":
    main(*sys.argv[1:])
