"""The map from ICD-10-CM to ICD-9-CM in plain Python, to check the SQL against."""

import re
from collections import defaultdict
from functools import cache

from ehrprep import icd

EMPTY_WORDS = (
    "(un)?specified|other|not|otherwise|elsewhere|classified|uncomplicated|site"
    "|and|or|of|the|in|to|with|due|s"
)


@cache
def titles():
    named = [
        *icd.descriptions().iter_rows(named=True),
        *icd.headings().filter(is_who=False).iter_rows(named=True),
    ]
    return defaultdict(str, {(row["system"], row["code"]): row["description"].lower() for row in named})


@cache
def claims(title):
    stated = re.sub(r"(without|unspecified whether|not specified|not stated)[^,]*", "", title)
    words = re.findall("[a-z0-9]+", stated)
    return {word.rstrip("s")[:9] for word in words if not re.fullmatch(EMPTY_WORDS, word)}


def vagueness(title):
    return title.count("unspecified") + title.count("not otherwise specified")


def usual(code, alternatives):
    def distance(target):
        title = titles()["ICD9", target]
        own, theirs = claims(titles()["ICD10", code]), claims(title)
        is_plain = len(target) == 3 or target == "4280"
        return (
            not is_plain,
            len(own ^ theirs),
            len(theirs - own),
            -vagueness(title),
            target[-1] != "9",
            target,
        )

    if reworded := {"E041": "2410", "K7581": "5718", "Z8639": "V1229"}.get(code):
        return reworded
    return min(alternatives, key=distance) if len(alternatives) > 1 else alternatives[0]


def stand_in(code, relatives, listed):
    own = titles()["ICD10", code]
    agree = {
        length: len({tuple(sorted(target[:length] for target in listed[each])) for each in relatives}) == 1
        for length in (3, 4)
    }
    safe = []
    for relative in relatives:
        title = titles()["ICD10", relative]
        added, omitted = len(claims(title) - claims(own)), len(claims(own) - claims(title))
        is_parent = code.startswith(relative)
        contradicts = " with " in own and re.search("without compl|uncomplicated", title)
        both_vague = relative == code[:3] + "9" and vagueness(own)
        is_general = (title and own and not added) or both_vague or (agree[3] and vagueness(title))
        if is_parent or agree[4] or (is_general and not contradicts):
            is_particular = added > 0 and not re.search("other|unspecified", title)
            safe.append((not is_parent, is_particular, added, omitted, -vagueness(title), relative))
    return min(safe)[-1] if safe else None


@cache
def gem_targets():
    """The ICD-9-CM codes of each ICD-10-CM code that is in the GEMs or billable."""
    offered = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    rows = icd.general_equivalences().select("icd10cm", "icd9cm", "no_map", "scenario", "choice_list").rows()
    for code, target, no_map, scenario, part in rows:
        offered[code][scenario][part] += [] if no_map else [target]
    listed = {
        code: [usual(code, choices) for choices in scenarios[min(scenarios)].values() if choices]
        for code, scenarios in offered.items()
    }
    below = defaultdict(list)
    for code in listed:
        for length in range(3, len(code) + 1):
            below[code[:length]].append(code)
    newer = {}
    for code in set(icd.descriptions().filter(system="ICD10")["code"]) - listed.keys():
        for length in range(len(code), 2, -1):
            relatives = [
                each for each in below[code[:length]] if code[6:] < "A" or each[6:] in ("", code[6:])
            ]
            if relatives:
                newer[code] = listed.get(stand_in(code, relatives, listed))
                break
    return {code: targets for code, targets in (listed | newer).items() if targets}
