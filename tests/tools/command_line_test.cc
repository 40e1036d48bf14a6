#include "tests/tools/command_line.h"

#include <cmath>

#include "core/io/file.h"
#include "core/io/tensor_file.h"
#include "tests/support/status_matchers.h"
#include "tests/support/values.h"

namespace portafilter {
namespace {

// Y = relu(X + W), where the init net makes W and a placeholder for X.
class RunTest : public CommandLineTest {
 protected:
  RunTest() {
    files_.Write("net", R"(
        device_option { device_type: 1 cuda_gpu_id: 3 }
        op { type: "Add" input: ["X", "W"] output: "sum" }
        op { type: "Relu" input: "sum" output: "Y" })");
    files_.Write("init", R"(
        op { type: "GivenTensorFill" output: "W" arg { name: "shape" ints: 2 }
             arg { name: "values" floats: [10, -10] } }
        op { type: "ConstantFill" output: "X" })");
    files_.Write("x.npy", Npy("<f4", "(2,)", BytesOf({1.F, 2.F})));
  }

  static std::string Run(const std::string& flags) {
    return "run --net net --init_net init --output out " + flags;
  }

  std::string Written() const {
    const auto tensors = ReadTensorFile(files_.Path("out"));
    if (!tensors.ok()) return StrCat(tensors.status());
    std::string text;
    for (const auto& [name, tensor] : *tensors) {
      text += StrCat(name, "=", StrJoin(*tensor.ToValues(), ","), ";");
    }
    return text;
  }
};

TEST_F(RunTest, FeedsAfterTheInitNetOnTheChosenDevice) {
  const Result result = Portafilter(Run("--input X=x.npy --device=cpu"));
  EXPECT_EQ(result.status, 0);
  EXPECT_EQ(result.out, "Y: float32 [2]  11 0\n");
  EXPECT_EQ(result.err, "");
  EXPECT_EQ(Written(), "Y=11,0;");
}

TEST_F(RunTest, WritesExternalOutputsAndFetchedBlobs) {
  files_.Write("net", files_.Read("net") + " external_output: 'sum'");
  EXPECT_EQ(Portafilter(Run("--input X=x.npy --fetch W,sum")).out,
            "sum: float32 [2]  11 -8\nW: float32 [2]  10 -10\n");
  EXPECT_EQ(Written(), "W=10,-10;sum=11,-8;");
}

TEST_F(RunTest, SummarizesLargeOutputs) {
  files_.Write("net", "op { type: 'Sum' input: 'X' output: 'Y' }");
  files_.Write("x.npy", Npy("<f8", "(3, 3)",
                            BytesOf<double>({1, 9, -2, NAN, 0, 0, 0, 0, 0})));
  EXPECT_EQ(Portafilter("run --net net --input X=x.npy").out,
            "Y: float64 [3, 3]  min -2, mean 1, max 9 at 1, 1 NaN\n");
}

TEST_F(RunTest, ReadsItsOwnOutputFromAPipe) {
  const Result result = Shell(
      "\"$PF\" run --net net --init_net init --fetch X,W --output /dev/stdout |"
      "\"$PF\" run --net net --input /dev/stdin --output out");
  EXPECT_EQ(Written(), "Y=10,0;");
  EXPECT_TRUE(Holds(result.err, "the net never reads 'Y'"));
}

TEST_F(RunTest, AppliesOperatorArguments) {
  EXPECT_EQ(Portafilter(Run("--op_args value=12.0")).status, 0);
  EXPECT_EQ(Written(), "Y=22,2;");
  EXPECT_TRUE(Refuses(Run("--op_args valeu=1"), "--op_args: no operator has"));
}

TEST_F(RunTest, SaysOnceWhyItUsesTheCpu) {
  const std::string said = Portafilter(Run("")).err;
  EXPECT_TRUE(said.starts_with("portafilter: using the CPU: ")) << said;
  EXPECT_EQ(StrSplit(said, '\n').size(), 1) << said;
}

TEST_F(RunTest, ResolvesPathsWhereBazelRunWasTyped) {
  const Result result = Shell(
      "export BUILD_WORKING_DIRECTORY=$PWD; mkdir -p a.runfiles/portafilter;"
      "cd a.runfiles/portafilter; \"$PF\" " +
      Run("--input X=x.npy"));
  EXPECT_EQ(Written(), "Y=11,0;") << result.err;
}

TEST_F(RunTest, LeavesNoLogFiles) {
  const std::string before = files_.Names();
  EXPECT_EQ(Shell("TEST_TMPDIR=$PWD TMPDIR=$PWD \"$PF\" run --net init --v=1 "
                  "--op_args shape=2")
                .status,
            0);
  EXPECT_EQ(files_.Names(), before);
}

TEST_F(RunTest, RefusesBadInputByName) {
  files_.Write("x64.npy", Npy("<f8", "(2,)", BytesOf({1.0, 2.0})));
  files_.Write("x3.npy", Npy("<f4", "(3,)", BytesOf({1.F, 2.F, 3.F})));
  files_.Write("lfs", "version https://git-lfs.github.com/spec/v1\n");
  files_.Write("bare", "name: 'bare'");
  const std::pair<std::string, std::string> kCases[] = {
      {Run("--input data=x.npy"),
       "never reads 'data'; its inputs are 'X', 'W'"},
      {Run("--input x.npy"), "write --input NAME=x.npy"},
      {Run("--input X=x.npy,X=x.npy"), "gives the blob 'X' twice"},
      {Run("--input X=absent.npy"), "'absent.npy': No such file"},
      {Run("--input X=lfs"), "lfs: the file is a Git LFS pointer"},
      {Run("--input X=x64.npy"), "'X' is float64, but 'W' is float32"},
      {Run("--input X=x3.npy"), "net: Add (writing 'sum'): "},
      {Run("--fetch summ"), "did you mean 'sum'?"},
      {Run("--device gpu"), "expected auto, cpu, cuda or cuda:N"},
      {Run("--device cuda:-1"), "expected auto, cpu, cuda or cuda:N"},
      {Run("--device cuda"), "--device cuda: "},
      {"run --net net --input X=x.npy", "reads 'W', which neither --input"},
      {"run --net init --init_net net", "look swapped"},
      {"run --net x.npy", "holds tensors, not a net"},
      {"run --net bare", "no operators"},
      {"run --net init --output ./init", "would overwrite the net"},
      {"run --net init --output no/out", "cannot write 'no/out'"},
      {"run", "--net FILE is required"}};
  for (const auto& [arguments, words] : kCases) {
    EXPECT_TRUE(Refuses(arguments, words)) << arguments;
  }
}

TEST_F(RunTest, KeepsTheOldOutputWhenSpaceRunsOut) {
  files_.Write("net", "op { type: 'ConstantFill' output: 'Y' }");
  files_.Write("out", "old");
  const Result result = Shell(
      "ulimit -f 8; \"$PF\" run --net net --op_args shape=9999 --output out");
  EXPECT_EQ(result.status, 1);
  EXPECT_TRUE(Holds(result.err, "cannot write 'out'"));
  EXPECT_EQ(files_.Read("out"), "old");
}

TEST_F(RunTest, ChecksGradientsOfInputsAndWeights) {
  const Result result =
      Portafilter("gradcheck --net net --init_net init --input X=x.npy");
  EXPECT_EQ(result.status, 0) << result.err;
  EXPECT_TRUE(Holds(result.out, "X: ok"));
  EXPECT_TRUE(Holds(result.out, "W: ok"));
  EXPECT_TRUE(Refuses("gradcheck --net init", "computes no float output"));
}

// Random weights for a convolution with all that can be folded into it.
class WholeNetTest : public CommandLineTest {
 protected:
  WholeNetTest() {
    files_.Write("net", R"(
        op { type: "Conv" input: ["X", "W"] output: "A"
             arg { name: "kernel" i: 1 } }
        op { type: "SpatialBN" input: ["A", "s", "b", "m", "v"] output: "B"
             arg { name: "is_test" i: 1 } }
        op { type: "Relu" input: "B" output: "Y" })");
    files_.Write("shapes", R"({"inputs": {"X": [1, 9], "W": [4, 3, 1, 1],
        "s": [4], "b": [4], "m": [4], "v": [4], "unread": [1]}})");
  }

  static std::string On(const std::string& command) {
    return command + " --net net --random_inputs shapes,X=2x3x4x4";
  }

  Values Output(const std::string& arguments, const std::string& blob = "Y") {
    const Result result = Portafilter(arguments + " --output out");
    EXPECT_EQ(result.status, 0) << result.err;
    const auto tensors = ReadTensorFile(files_.Path("out"));
    for (size_t i = 0; tensors.ok() && i < tensors->size(); ++i) {
      if ((*tensors)[i].name == blob) return *(*tensors)[i].tensor.ToValues();
    }
    ADD_FAILURE() << arguments << " wrote no " << blob;
    return {};
  }
};

TEST_F(WholeNetTest, GivesTheSameOutputsHoweverItRuns) {
  const Values plain = Output(On("run --optimize=false"));
  EXPECT_FALSE(AllNear(plain, Values(plain.size()), 0.5));
  EXPECT_TRUE(AllNear(Output(On("run")), plain, 1e-6));
  EXPECT_EQ(Output(On("run --fetch A"), "A").size(), plain.size());
  for (const char* flags : {"--precision f16", "--random_type f16"}) {
    const Values half = Output(On(StrCat("run ", flags)));
    EXPECT_TRUE(AllNear(half, plain, 4e-3));
    EXPECT_FALSE(AllNear(half, plain, 1e-6));
  }

  EXPECT_TRUE(
      Holds(Portafilter(On("optimize --output new --output_weights w")).err,
            "3 operators became 3"));
  EXPECT_FALSE(Holds(files_.Read("new"), "SpatialBN"));
  EXPECT_TRUE(
      AllNear(Output("run --net new --weights w --random_inputs X=2x3x4x4"),
              plain, 1e-6));
  EXPECT_TRUE(Refuses("optimize --net new --weights w --output_weights ./w",
                      "would overwrite w"));
}

TEST_F(WholeNetTest, DifferentiatesInMixedPrecision) {
  files_.Write("net", R"(
      op { type: "Conv" input: ["X", "W"] output: "A"
           arg { name: "kernels" ints: [2, 1] } }
      op { type: "SpatialBN" input: ["A", "s", "b", "m", "v"]
           output: ["A", "m", "v", "bm", "bv"] arg { name: "is_test" i: 0 } }
      op { type: "Sigmoid" input: "A" output: "A" }
      op { type: "Mul" input: ["A", "A"] output: "Y" })");
  const std::string inputs = " --random_inputs shapes,X=2x3x4x4,W=4x3x2x1";
  const std::string grad = "grad --net net --loss Y --output ";
  ASSERT_EQ(Portafilter(grad + "wide").status, 0);
  ASSERT_EQ(Portafilter(grad + "mixed --precision f16" + inputs).status, 0);
  EXPECT_TRUE(Holds(files_.Read("mixed"), R"(s: "NHWC")"));
  for (const char* blob : {"W_grad", "X_grad", "s_grad", "v"}) {
    const Values wide = Output("run --net wide --fetch v" + inputs, blob);
    const Values mixed = Output("run --net mixed --fetch v" + inputs, blob);
    EXPECT_TRUE(AllNear(mixed, wide, 4e-3)) << blob;
    EXPECT_NE(mixed, wide) << blob;
  }
}

TEST_F(WholeNetTest, FusesABatchNormInMixedPrecision) {
  files_.Write("net", R"(
      op { type: "Conv" input: ["X", "W"] output: "A"
           arg { name: "kernel" i: 1 } }
      op { type: "SpatialBN" input: ["A", "s", "b", "m", "v"]
           output: ["A", "m", "v", "bm", "bv"] arg { name: "is_test" i: 0 } }
      op { type: "Sum" input: ["A", "X"] output: "A" }
      op { type: "Relu" input: "A" output: "A" }
      op { type: "Mul" input: ["A", "A"] output: "Y" })");
  const std::string inputs =
      " --random_inputs X=2x8x4x4,W=8x8x1x1,s=8,b=8,m=8,v=8";
  const std::string grad = "grad --net net --loss Y --output ";
  ASSERT_EQ(Portafilter(grad + "wide").status, 0);
  ASSERT_EQ(Portafilter(grad + "mixed --precision f16" + inputs).status, 0);
  EXPECT_TRUE(Holds(files_.Read("mixed"), "FusedNormGradient"));
  EXPECT_FALSE(Holds(files_.Read("mixed"), "ReluGradient"));
  for (const char* blob : {"W_grad", "X_grad", "s_grad", "b_grad", "m", "v"}) {
    const auto run = [&](const char* net) {
      return Output(StrCat("run --fetch m,v --net ", net, inputs), blob);
    };
    EXPECT_TRUE(AllNear(run("mixed"), run("wide"), 4e-3)) << blob;
  }
}

TEST_F(WholeNetTest, ProfilesEachOperatorAndTheWhole) {
  const Result result = Portafilter(On("profile --trace trace"));
  for (const char* words : {"fprop+bias+relu f32 nhwc n2 c3 k4", "Operators: 3",
                            "ms on cpu", "Activations: 1"}) {
    EXPECT_TRUE(Holds(result.out, words)) << result.err;
  }
  EXPECT_TRUE(Holds(files_.Read("trace"), R"("name": "NHWC2NCHW Y")"));
}

TEST_F(WholeNetTest, RefusesBadFlags) {
  files_.Write("bad", R"({"X": [1, -2]})");
  const std::string random = "run --net net --random_inputs ";
  const std::pair<std::string, std::string> kCases[] = {
      {On("run --precision f8"), "expected f16 or bf16"},
      {On("run --random_type int"), "--random_type"},
      {On("profile --trace net"), "would overwrite the net"},
      {On("optimize --output a --output_weights a"), "the same file"},
      {random + "X=2by3", "a shape such as"},
      {random + "X=99999999x99999999x9", "'X'"},
      {random + "x=2", "never reads 'x'"},
      {random + "bad", "'X' is not a list of sizes"},
      {random + "net", "not a JSON object: parse error at line "},
      {random + "X=1", "reads 'W'"},
      {"grad --net net", "--loss BLOB is required"},
      {"grad --net net --loss L", "no operator writes 'L'"},
      {"grad --net net --loss Y --wrt A", "has no input 'A'"},
      {"grad --net net --loss A --wrt W,s", "no gradient flows to 's'"}};
  for (const auto& [arguments, words] : kCases) {
    EXPECT_TRUE(Refuses(arguments, words)) << arguments;
  }
}

TEST_F(RunTest, WritesANetThatComputesGradients) {
  // X is overwritten, and stays so.
  files_.Write("net", R"(
      op { type: "Mul" input: ["X", "W"] output: "P" }
      op { type: "Mul" input: ["P", "W"] output: "X" }
      op { type: "Sum" input: ["X", "P"] output: "loss" })");
  ASSERT_EQ(Portafilter("grad --net net --loss loss --output both").status, 0);
  EXPECT_TRUE(Holds(files_.Read("both"), "# The gradient of W is W_grad\n"));
  Portafilter(
      "run --net both --init_net init --input X=x.npy --fetch X --output out");
  EXPECT_EQ(Written(), "W_grad=21,-38;X=100,200;X_grad=110,90;loss=110,180;");
}

TEST_F(CommandLineTest, ChecksGradientsOfAClassifierWithTiesEverywhere) {
  files_.Write("net", R"(
      op { type: "ConstantFill" output: "X"
           arg { name: "shape" ints: [2, 3, 6, 6] } }
      op { type: "ConstantFill" output: "W" arg { name: "value" f: 1 }
           arg { name: "shape" ints: [4, 24] } }
      op { type: "ConstantFill" output: "b" arg { name: "shape" ints: 4 } }
      op { type: "Relu" input: "X" output: "X" }
      op { type: "MaxPool" input: "X" output: "P" arg { name: "kernel" i: 3 }
           arg { name: "stride" i: 2 } }
      op { type: "Concat" input: ["P", "P"] output: ["C", "widths"] }
      op { type: "FC" input: ["C", "W", "b"] output: "Y" }
      op { type: "Softmax" input: "Y" output: "Y" }
      external_output: ["Y", "widths"])");
  const Result result = Portafilter("gradcheck --net net");
  EXPECT_EQ(result.status, 0) << result.out << result.err;
  for (const char* line : {"X: ok", "W: ok", "b: ok"}) {
    EXPECT_TRUE(Holds(result.out, line));
  }
}

TEST_F(CommandLineTest, RefusesStrayWordsAndFlags) {
  const std::pair<std::string, std::string> kCases[] = {
      {"", "expected a command"},
      {"rum", "did you mean 'run'?"},
      {"info --net a", "info has no flag --net"},
      {"gradcheck --output a", "gradcheck has no flag --output"},
      {"run --inputs a", "did you mean '--input'?"},
      {"run --flagfile a", "no flag --flagfile"},
      {"run --net a --net b", "--net is given twice"},
      {"run --net --device cpu", "--net needs a value"},
      {"run --net a b", "unexpected argument 'b'"},
      {"info --v=loud", "not 'loud'"},
      {"ops Relu FC", "unexpected argument 'FC'"},
      {"ops relu", "did you mean 'Relu'?"},
      {"info >&-", "cannot write to standard output"}};
  for (const auto& [arguments, words] : kCases) {
    EXPECT_TRUE(Refuses(arguments, words)) << arguments;
  }
}

TEST_F(CommandLineTest, DescribesItself) {
  const std::pair<std::string, std::string> kCases[] = {
      {"help", "gradcheck"},
      {"--help", "gradcheck"},
      {"help run", "--fetch"},
      {"run --net a -h", "Default: auto."},
      {"info", "GPU: none ("},
      {"ops", "\nMaxPool "},
      {"ops Softmax", "axis (an integer, default 1)"}};
  for (const auto& [arguments, words] : kCases) {
    const Result result = Portafilter(arguments);
    EXPECT_EQ(result.status, 0) << arguments;
    EXPECT_TRUE(Holds(result.out, words));
  }
}

class GpuCommandsTest : public CommandLineTest {};

TEST_F(GpuCommandsTest, NameBadInputBeforeAMissingGpu) {
  files_.Write("bad.csv", "name,op\n");
  files_.Write("good.csv",
               "name,op,dtype,order,n,c_in,c_out,size,kernel,stride,pad,"
               "dilation,group,bias\na,Conv,f32,NCHW,1,1,1,4,3,1,1,1,1,0\n");
  for (const std::string command : {"bench", "tune", "explain"}) {
    EXPECT_TRUE(Refuses(command, "--layers"));
    EXPECT_TRUE(Refuses(command + " --layers bad.csv", "bad.csv: the header"));
    EXPECT_TRUE(Refuses(command + " --layers good.csv", "needs a GPU"));
    EXPECT_TRUE(Refuses(command + " --layers good.csv --device cpu", "a GPU"));
  }
  EXPECT_TRUE(Refuses("explain --problem 'fprop f8 nchw'", "unknown type"));
}

class DocsTest : public CommandLineTest {};

TEST_F(DocsTest, OperatorReferenceIsCurrent) {
  ASSERT_OK_AND_ASSIGN(const std::string page, ReadFile("docs/operators.md"));
  EXPECT_TRUE(page == Portafilter("ops --markdown").out)
      << "Regenerate it: tools/bazel run //tools:portafilter -- ops --markdown "
         "> docs/operators.md";
}

TEST_F(DocsTest, ExampleNetRunsAndHasRightGradients) {
  const std::string net =
      " --net '" + DataPath("docs/examples/upsample.pbtxt") + "'";
  EXPECT_EQ(Portafilter("run" + net).out,
            "upsampled: float32 [1, 1, 4, 4]  "
            "min 0, mean 4.53125, max 9.5 at 7\n");
  const Result check = Portafilter("gradcheck" + net);
  EXPECT_EQ(check.status, 0) << check.err;
  for (const char* blob : {"image", "edge_filter", "edge_bias", "up_filter"}) {
    EXPECT_TRUE(Holds(check.out, StrCat(blob, ": ok")));
  }
}

TEST_F(DocsTest, TrainingLowersTheLossAndResumes) {
  const auto losses = [&] {
    const std::string path = "'" + DataPath("docs/examples/");
    const Result result = Shell(StrCat(path, "train' ", path, "stripes.pbtxt' ",
                                       path, "stripes_init.pbtxt' saved"));
    EXPECT_EQ(result.status, 0) << result.err;
    Values values;
    for (const std::string& line : StrSplit(result.out, '\n')) {
      values.push_back(ParseDouble(StrSplit(line, ' ').back()).value_or(NAN));
    }
    values.resize(4, NAN);
    return values;
  };
  // Guessing scores ln 3.
  const Values first = losses();
  EXPECT_GT(first.front(), 1);
  EXPECT_LT(first.back(), 0.1);
  EXPECT_LT(losses().front(), 0.1);
}

TEST_F(DocsTest, CustomOperatorRuns) {
  EXPECT_EQ(Shell("'" + DataPath("docs/examples/custom_operator") + "'").out,
            "0 3 6\n");
}

}  // namespace
}  // namespace portafilter
