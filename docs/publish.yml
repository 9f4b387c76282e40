# Copy this to .github/workflows/ in your own repository. Each type gets a runner, which reads the source
# from Hugging Face without storing it, and uploads its file only after comparing every tensor with the
# source. The run's summary gets one table of all the files, for the model card.
#
# Set the secret HF_TOKEN to a token that may read the source and write to your repository, and the
# variable TOGGUF_WHEEL to the address of a release's wheel for Linux. Name a commit in the source, so that
# every runner reads the same model. A repository that the upload creates is private until you publish it.
#
# togguf's tests run the steps Convert, Verify and Join on a local file. The upload has not been run.
name: Publish GGUF
on:
  workflow_dispatch:
    inputs:
      source:
        description: hf://OWNER/REPO@COMMIT/FILE
        required: true
      repository:
        description: OWNER/REPO to upload to
        required: true
permissions:
  contents: read
jobs:
  convert:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        type: [q8_0, q6_k, q5_k_m, q4_k_m]
    env:
      HF_TOKEN: ${{ secrets.HF_TOKEN }}
      WHEEL: ${{ vars.TOGGUF_WHEEL }}
      SOURCE: ${{ inputs.source }}
      REPOSITORY: ${{ inputs.repository }}
      TYPE: ${{ matrix.type }}
    steps:
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - name: Install
        run: pip install "$WHEEL" huggingface_hub
      - name: Convert
        run: togguf convert "$SOURCE" -t "$TYPE" -o out/ --strict --progress
      - name: Verify
        working-directory: out
        run: togguf verify --source "$SOURCE" --strict --progress --markdown -- *.gguf >"../$TYPE.md"
      - name: Upload
        run: hf upload "$REPOSITORY" out . --private --commit-message "Add $TYPE"
      - uses: actions/upload-artifact@v6
        with:
          name: table-${{ matrix.type }}
          path: ${{ matrix.type }}.md
  summary:
    needs: convert
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/download-artifact@v7
        with:
          merge-multiple: true
      - name: Join the tables
        run: awk 'NR <= 2 || FNR > 2' ./*.md >>"$GITHUB_STEP_SUMMARY"
