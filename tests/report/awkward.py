"""A study that is hard to lay out: long names, other scripts, a loose bound, and more rows than a page shows.

Its values are declared, and only the finals have files, so that it builds in seconds.
"""

from tests.projects import NO_REFERENCES, edit_manifest, save, tables_project, texture

JAPANESE, CYRILLIC, GERMAN = "胃炎の組織", "хронический_гастрит", "Drüsenkörper"
HEBREW, ARABIC = "דלקת כרונית", "التهاب"
CATEGORIES = (GERMAN, JAPANESE, CYRILLIC, HEBREW, ARABIC)
ARMS = (
    "pixcell_second_pass_strength_0.35_guidance_2.5_with_the_adapter_of_march",
    "pixcell_second_pass_strength_0.65_guidance_2.5_with_the_adapter_of_march",
    "WWWMMMWWWMMMWWWMMMWWWMMMWWWMMMWWWMMM",
    "第二段階の拡散モデルによる生成画像の長い名前の系列その一",
    "זרוע",
)
FILTERS = ("loose", "tight", *(f"filter_with_a_long_name_{number}_of_the_rule" for number in range(11)))
BLUR, RELAXATION = "טשטוש", "הקלה"
LOOSE_BOUND = 100000
LOOKALIKES = 70
"""The first category's candidates that are skipped between its two finals."""


def candidate_id(category, number):
    return f"{category}/a_long_folder_of_outputs/{ARMS[number % len(ARMS)]}/seed{number}"


def awkward_project(folder, *, with_files=True):
    """Each category has two finals. The last one's second is taken under a relaxation, after one skip.

    `evaluate` takes the declared values only where no candidate has a file.
    """
    pool = []
    for place, category in enumerate(CATEGORIES):
        second = {GERMAN: LOOKALIKES + 1, ARABIC: 2}.get(category, 1)
        for number in range(second + 10):
            row = {
                "id": candidate_id(category, number),
                "category": category,
                "arm": ARMS[number % len(ARMS)],
                "seed": number // len(ARMS),
                "drawing": "first" if number < second else number,
                "envelope_d": 10 + number / 10,
                "ring_fraction": (2 + (7 * number) % 5) / 10,
                BLUR: 5 + number if category == ARABIC and number else 1,
            }
            if with_files and number in (0, second):
                row["file"] = f"{place}-{number}.png"
                save(folder / row["file"], texture(100 * place + number, 64, 64))
            pool.append(row)
    references = [
        {
            "category": category,
            "envelope_d": 9 + 2 * number,
            "ring_fraction": 0.3 + number / 8,
            BLUR: number,
        }
        for category in CATEGORIES
        for number in range(3)
    ]
    filters = {name: {"metric": "ring_fraction", "min": 0.1} for name in FILTERS}
    filters |= {"loose": {"metric": "envelope_d", "max": LOOSE_BOUND}, "tight": {"metric": BLUR, "max": 2}}
    relaxation = {"category": ARABIC, "filter": "tight", "bound": "max", "until_filled": True}
    manifest = tables_project(
        folder,
        pool,
        references=references,
        categories=dict.fromkeys(CATEGORIES, 2),
        selection={
            "filters": filters,
            "constraints": {"drawings": {"distinct": "drawing"}},
            "rank": [{"by": "envelope_d", "order": "ascending"}],
        },
        relaxations={RELAXATION: relaxation | {"reason": "יש רק 2 תמונות, ולכן הורחב הגבול."}},
        allow=NO_REFERENCES,
    )
    edit_manifest(manifest, lambda data: data.update(name="מחקר"))
    return manifest
