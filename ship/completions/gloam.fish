function __gloam_candidates
    set -l words (commandline --current-process --tokenize --cut-at-cursor)
    set -l word (commandline --current-token --cut-at-cursor)
    gloam --complete $words[2..] "$word" 2>/dev/null
end
complete --command gloam --condition '__gloam_candidates | string length --quiet' --no-files --arguments '(__gloam_candidates)'
